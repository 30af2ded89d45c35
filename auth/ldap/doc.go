// Package ldap logs users in by a bind to a directory, and gives them rights by a table of its groups.
//
// A login always ends in a bind as the entry that was found, and takes its name from that entry. So one person has
// one name, in whatever case it was typed. Typed text reaches a DN or a filter only in escaped form.
//
// Groups are found by searching for those that list a member, so one in the table that does not exist matches nobody.
package ldap
