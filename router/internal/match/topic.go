package match

import (
	"bytes"
	"strings"

	"github.com/warrenmq/warren/internal/tree"
)

// Topic matches patterns of dotted words, where * stands for one word and #
// for any number. As in RabbitMQ, the empty key has no words, and "." has two.
type Topic struct{ root *node }

// Check implements Table.
func (Topic) Check(Binding) error { return nil }

// Update implements Table.
func (t Topic) Update(b Binding, change Change) Table {
	var words []string
	if b.Key != "" {
		words = strings.Split(b.Key, ".")
	}
	return Topic{t.root.update(words, b, change)}
}

// Match implements Table.
func (t Topic) Match(q *Query) {
	for _, key := range q.Keys {
		t.matchKey(q, key)
	}
}

// matchKey runs the trie as an automaton: it reads each word once, and holds
// the nodes that the words so far lead to. No node is held twice, so the cost
// is at most words times nodes, where backtracking over #.#.#.a is exponential.
func (t Topic) matchKey(q *Query, key []byte) {
	q.next = q.next[:0]
	q.enter(t.root)
	for more := len(key) > 0; more && len(q.next)+len(q.hashes.Items()) > 0; {
		word := key
		dot := bytes.IndexByte(key, '.')
		more = dot >= 0
		if more {
			word, key = key[:dot], key[dot+1:]
		}
		q.nodes, q.next = append(q.next, q.hashes.Items()...), q.nodes[:0] //nolint:gocritic // The two swap.
		for _, n := range q.nodes {
			q.enter(tree.GetBytes(n.children, word))
			q.enter(n.star)
		}
	}
	for _, n := range q.next {
		q.reach(n.group)
	}
	for _, n := range q.hashes.Items() {
		q.reach(n.group)
	}
	q.hashes.Reset()
}

// enter holds n for the next word. The # nodes behind it need no word to be
// reached and absorb any that follow, so they are held to the end of the key.
func (q *Query) enter(n *node) {
	if n == nil {
		return
	}
	q.next = append(q.next, n)
	for hash := n.hash; hash != nil && q.hashes.Add(hash); {
		hash = hash.hash
	}
}
