package admin_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/admin"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/broker"
)

// Who may use a route, by tag. A tag in capitals stands for a user who has no permission in the vhost.
const (
	managers     = "management policymaker monitoring administrator MANAGEMENT POLICYMAKER MONITORING ADMINISTRATOR"
	members      = "management policymaker monitoring administrator ADMINISTRATOR"
	onlookers    = members + " MONITORING"
	permitted    = "management policymaker monitoring administrator" // resource patterns bind administrators too
	policymakers = "policymaker administrator ADMINISTRATOR"
	monitors     = "monitoring administrator MONITORING ADMINISTRATOR"
	admins       = "administrator ADMINISTRATOR"
	everyone     = managers + " untagged impersonator shop" // with no login too
)

var callers = strings.Fields(everyone)

// expectations has every route. In its path, each name is "it" unless name says otherwise.
var expectations = map[string]struct {
	who               string
	status            int // for those who may; default 200
	body, name, query string
}{
	"POST login":  {who: everyone, body: `{"username":"MANAGEMENT","password":"secret"}`},
	"POST logout": {who: everyone, status: 204},

	"GET arguments":                  {who: managers},
	"GET map/{vhost}":                {who: members},
	"GET unroutable":                 {who: managers},
	"GET unroutable/{vhost}":         {who: members},
	"GET errors":                     {who: managers},
	"GET errors/{vhost}":             {who: onlookers},
	"GET audit":                      {who: monitors},
	"GET audit/{vhost}":              {who: monitors},
	"GET replication/nodes":          {who: monitors},
	"GET replication/queues":         {who: managers},
	"GET replication/queues/{vhost}": {who: members},

	"GET standbys":                          {who: managers},
	"GET standbys/{vhost}":                  {who: members, status: 404},
	"PUT standbys/{vhost}":                  {who: admins, status: 400, body: `{}`},
	"POST standbys/{vhost}/promote":         {who: admins, status: 404},
	"GET vhosts/{vhost}/follow/heads":       {who: admins},
	"GET vhosts/{vhost}/follow/definitions": {who: admins},
	"POST vhosts/{vhost}/follow/changes":    {who: admins},

	"GET stopped-queues":                {who: managers},
	"GET stopped-queues/{vhost}":        {who: members},
	"POST revive/queues":                {who: admins},
	"POST revive/queues/{vhost}":        {who: admins},
	"POST queues/{vhost}/{name}/revive": {who: admins},

	"GET queues/{vhost}/{name}/diagnosis":         {who: members},
	"GET queues/{vhost}/{name}/messages":          {who: permitted},
	"GET queues/{vhost}/{name}/action":            {who: members},
	"POST queues/{vhost}/{name}/action":           {who: permitted, status: 202, body: `{"verb":"discard","ids":["1"]}`},
	"DELETE queues/{vhost}/{name}/action/{count}": {who: permitted, status: 204},
	"POST exchanges/{vhost}/{name}/explain":       {who: members},
	"GET exchanges/{vhost}/{name}/unroutable":     {who: members},

	"GET queues/{vhost}/{name}/keys":    {who: permitted},
	"POST queues/{vhost}/{name}/rewind": {who: permitted, name: "past", body: `{"since":0,"dry_run":true}`},
	"GET trace/{vhost}":                 {who: members, query: "?message_id=it"},
	"GET prepared/{vhost}":              {who: members},
	"POST prepared/{vhost}":             {who: members, status: 404, body: `{"id":"it","decision":"commit"}`},

	"GET overview":     {who: managers},
	"GET version":      {who: managers},
	"GET whoami":       {who: managers},
	"GET cluster-name": {who: managers},
	"PUT cluster-name": {who: admins, status: 204, body: `{"name":"shop"}`},

	"GET nodes":                {who: monitors},
	"GET nodes/{name}":         {who: monitors, name: "warren"},
	"DELETE nodes/{name}":      {who: admins, status: 404},
	"POST nodes/{name}/drain":  {who: admins, status: 404},
	"POST nodes/{name}/revive": {who: admins, status: 204, name: "warren"},
	"POST rebalance/queues":    {who: admins, status: 204},

	"GET vhosts":                                {who: managers},
	"GET vhosts/{vhost}":                        {who: onlookers},
	"PUT vhosts/{vhost}":                        {who: admins, status: 204},
	"DELETE vhosts/{vhost}":                     {who: admins, status: 204},
	"POST vhosts/{vhost}/deletion/protection":   {who: admins, status: 204},
	"DELETE vhosts/{vhost}/deletion/protection": {who: admins, status: 204},
	"GET vhosts/{vhost}/permissions":            {who: admins},
	"GET vhosts/{vhost}/topic-permissions":      {who: admins},
	"GET vhosts/{vhost}/connections":            {who: onlookers},
	"GET vhosts/{vhost}/channels":               {who: onlookers},

	"GET queues":                            {who: managers},
	"GET queues/detailed":                   {who: managers},
	"GET queues/{vhost}":                    {who: members},
	"GET queues/{vhost}/{name}":             {who: members},
	"PUT queues/{vhost}/{name}":             {who: permitted, status: 204, body: `{"durable":true}`},
	"DELETE queues/{vhost}/{name}":          {who: permitted, status: 204},
	"DELETE queues/{vhost}/{name}/contents": {who: permitted, status: 204},
	"POST queues/{vhost}/{name}/get":        {who: permitted, body: `{"count":1,"ackmode":"ack_requeue_true"}`},
	"GET queues/{vhost}/{name}/bindings":    {who: members},
	"GET queues/{vhost}/{name}/replicas":    {who: members},
	"GET queues/{vhost}/{name}/backup":      {who: admins},
	"POST queues/{vhost}/{name}/backup":     {who: admins, status: 204},
	"PUT backup-holds/{name}":               {who: admins, status: 201},
	"DELETE backup-holds/{name}":            {who: admins, status: 204},

	"GET exchanges":                                     {who: managers},
	"GET exchanges/{vhost}":                             {who: members},
	"GET exchanges/{vhost}/{name}":                      {who: members},
	"PUT exchanges/{vhost}/{name}":                      {who: permitted, status: 204, body: `{"type":"topic","durable":true}`},
	"DELETE exchanges/{vhost}/{name}":                   {who: permitted, status: 204},
	"POST exchanges/{vhost}/{name}/publish":             {who: permitted, body: `{"routing_key":"it","payload":""}`},
	"GET exchanges/{vhost}/{name}/bindings/source":      {who: members},
	"GET exchanges/{vhost}/{name}/bindings/destination": {who: members},

	"GET bindings":         {who: managers},
	"GET bindings/{vhost}": {who: members},
	"GET bindings/{vhost}/e/{source}/{kind}/{name}":          {who: members},
	"POST bindings/{vhost}/e/{source}/{kind}/{name}":         {who: permitted, status: 201},
	"GET bindings/{vhost}/e/{source}/{kind}/{name}/{key}":    {who: members},
	"DELETE bindings/{vhost}/e/{source}/{kind}/{name}/{key}": {who: permitted, status: 204},

	"GET connections":                       {who: managers},
	"GET connections/username/{user}":       {who: monitors},
	"DELETE connections/username/{user}":    {who: admins, status: 204},
	"GET connections/{connection}":          {who: managers, status: 404},
	"DELETE connections/{connection}":       {who: managers, status: 404},
	"GET connections/{connection}/channels": {who: managers, status: 404},
	"GET channels":                          {who: managers},
	"GET channels/{name}":                   {who: managers, status: 404},
	"GET consumers":                         {who: managers},
	"GET consumers/{vhost}":                 {who: members},

	"GET mqtt/sessions":                   {who: managers},
	"GET mqtt/sessions/{vhost}":           {who: members},
	"GET mqtt/sessions/{vhost}/{name}":    {who: members, status: 404},
	"DELETE mqtt/sessions/{vhost}/{name}": {who: members, status: 404},
	"GET mqtt/retained":                   {who: managers},
	"GET mqtt/retained/{vhost}":           {who: members},
	"DELETE mqtt/retained/{vhost}":        {who: members, query: "?filter=it"},
	"GET mqtt/retained/{vhost}/{name}":    {who: members, status: 404},
	"DELETE mqtt/retained/{vhost}/{name}": {who: members, status: 404},
	"GET vhosts/{vhost}/mqtt/backup":      {who: admins},
	"POST vhosts/{vhost}/mqtt/backup":     {who: admins, status: 204},

	"GET users":                          {who: admins},
	"GET users/without-permissions":      {who: admins},
	"POST users/bulk-delete":             {who: admins, status: 204, body: `{"users":["it","absent"]}`},
	"GET users/{user}":                   {who: admins},
	"PUT users/{user}":                   {who: admins, status: 204, body: `{"tags":""}`},
	"DELETE users/{user}":                {who: admins, status: 204},
	"GET users/{user}/permissions":       {who: admins},
	"GET users/{user}/topic-permissions": {who: admins},

	"GET permissions":                                    {who: admins},
	"GET permissions/{vhost}/{user}":                     {who: admins},
	"PUT permissions/{vhost}/{user}":                     {who: admins, status: 204, body: `{"configure":"","write":"","read":""}`},
	"DELETE permissions/{vhost}/{user}":                  {who: admins, status: 204},
	"GET topic-permissions":                              {who: admins},
	"GET topic-permissions/{vhost}/{user}":               {who: admins},
	"PUT topic-permissions/{vhost}/{user}":               {who: admins, status: 204, body: `{"exchange":"it","write":"","read":""}`},
	"DELETE topic-permissions/{vhost}/{user}":            {who: admins, status: 204},
	"GET topic-permissions/{vhost}/{user}/{exchange}":    {who: admins},
	"DELETE topic-permissions/{vhost}/{user}/{exchange}": {who: admins, status: 204},

	"GET policies":                            {who: managers},
	"GET policies/{vhost}":                    {who: members},
	"GET policies/{vhost}/{name}":             {who: members},
	"PUT policies/{vhost}/{name}":             {who: policymakers, status: 204, body: policy},
	"DELETE policies/{vhost}/{name}":          {who: policymakers, status: 204},
	"GET operator-policies":                   {who: managers},
	"GET operator-policies/{vhost}":           {who: members},
	"GET operator-policies/{vhost}/{name}":    {who: members},
	"PUT operator-policies/{vhost}/{name}":    {who: admins, status: 204, body: policy},
	"DELETE operator-policies/{vhost}/{name}": {who: admins, status: 204},

	"POST policies/{vhost}/{name}/dry-run":          {who: policymakers, status: 200, body: policy},
	"POST operator-policies/{vhost}/{name}/dry-run": {who: admins, status: 200, body: policy},
	"PUT vhost-limits/{vhost}":                      {who: admins, status: 204, body: `{"value":{"max-queues":9}}`},
	"PUT user-limits/{user}":                        {who: admins, status: 204, body: `{"value":{"max-channels":9}}`},

	"GET queues/{vhost}/{name}/auto-deletes":                           {who: members},
	"GET exchanges/{vhost}/{name}/auto-deletes":                        {who: members},
	"GET bindings/{vhost}/e/{source}/{kind}/{name}/{key}/auto-deletes": {who: members},

	"GET vhost-limits":                   {who: managers},
	"GET vhost-limits/{vhost}":           {who: onlookers},
	"PUT vhost-limits/{vhost}/{name}":    {who: admins, status: 204, name: "max-queues", body: `{"value":9}`},
	"DELETE vhost-limits/{vhost}/{name}": {who: admins, status: 204, name: "max-queues"},
	"GET user-limits":                    {who: admins},
	"GET user-limits/{user}":             {who: admins},
	"PUT user-limits/{user}/{name}":      {who: admins, status: 204, name: "max-channels", body: `{"value":9}`},
	"DELETE user-limits/{user}/{name}":   {who: admins, status: 204, name: "max-channels"},

	"GET global-parameters":           {who: admins},
	"GET global-parameters/{name}":    {who: admins},
	"PUT global-parameters/{name}":    {who: admins, status: 204, body: `{"value":2}`},
	"DELETE global-parameters/{name}": {who: admins, status: 204},

	"GET definitions":          {who: admins},
	"GET definitions/{vhost}":  {who: admins},
	"POST definitions":         {who: admins, status: 204, body: `{"queues":[]}`},
	"POST definitions/{vhost}": {who: admins, status: 204, body: `{"queues":[]}`},

	"GET aliveness-test/{vhost}":                              {who: members},
	"GET health/checks/alarms":                                {who: managers},
	"GET health/checks/local-alarms":                          {who: managers},
	"GET health/checks/virtual-hosts":                         {who: managers},
	"GET health/checks/metadata-store/initialized":            {who: managers},
	"GET health/checks/metadata-store/initialized/with-data":  {who: managers},
	"GET health/checks/is-in-service":                         {who: managers},
	"GET health/checks/below-node-connection-limit":           {who: managers},
	"GET health/checks/ready-to-serve-clients":                {who: managers},
	"GET health/checks/port-listener/{name}":                  {who: managers, status: 503, name: "1"},
	"GET health/checks/protocol-listener/{name}":              {who: managers, name: "amqp091,http"},
	"GET health/checks/certificate-expiration/{count}/{unit}": {who: managers},
	"GET health/checks/node-is-quorum-critical":               {who: managers},

	"GET health/checks/quorum-queues-without-elected-leaders/all-vhosts":                   {who: managers},
	"GET health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{name}":    {who: managers},
	"GET health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}":                {who: members},
	"GET health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{name}": {who: members},

	"GET feature-flags":               {who: admins},
	"GET deprecated-features":         {who: admins},
	"GET deprecated-features/used":    {who: admins},
	"GET extensions":                  {who: managers},
	"GET auth":                        {who: everyone},
	"POST auth/explain":               {who: admins, body: `{"username":"it"}`},
	"POST sign-on":                    {who: everyone, status: 400},
	"POST sign-on-finish":             {who: everyone, status: 400},
	"POST sign-on-renew":              {who: everyone, status: 400},
	"POST sign-on-logout":             {who: everyone, status: 400},
	"GET auth/hash_password/{name}":   {who: admins},
	"PUT feature-flags/{name}/enable": {who: admins, status: 204, name: "stream_queue"},

	"GET parameters":                               {who: policymakers + " POLICYMAKER"},
	"GET parameters/{component}":                   {who: policymakers + " POLICYMAKER"},
	"GET parameters/{component}/{vhost}":           {who: policymakers},
	"GET parameters/{component}/{vhost}/{name}":    {who: policymakers},
	"PUT parameters/{component}/{vhost}/{name}":    {who: admins, status: 204, body: `{"value":` + policy + `}`},
	"DELETE parameters/{component}/{vhost}/{name}": {who: admins, status: 204},

	"PUT parameters/{component}/{vhost}/{name}/paused":    {who: policymakers, status: 404},
	"DELETE parameters/{component}/{vhost}/{name}/paused": {who: policymakers, status: 404},

	"GET all-configuration":                         {who: admins},
	"POST all-configuration":                        {who: admins, status: 204, body: `{"queues":[]}`},
	"GET nodes/{name}/memory":                       {who: monitors, status: 404},
	"GET nodes/{name}/memory/relative":              {who: monitors, status: 404},
	"GET healthchecks/node":                         {who: monitors},
	"GET healthchecks/node/{name}":                  {who: monitors, status: 404},
	"GET health/checks/reached-target-cluster-size": {who: managers},
	"POST vhosts/{vhost}/start/{name}":              {who: admins, status: 404},
	"GET connections/{connection}/sessions":         {who: managers, status: 404},
	"GET queues/quorum/{vhost}/{name}/status":       {who: members},

	"GET auth/attempts/{name}":              {who: monitors, name: "warren"},
	"GET auth/attempts/{name}/source":       {who: monitors, name: "warren"},
	"DELETE auth/attempts/...":              {who: admins, status: 501},
	"GET config/effective":                  {who: admins, status: 501},
	"GET queues/{vhost}/{name}/policies":    {who: members},
	"GET exchanges/{vhost}/{name}/policies": {who: members},

	"GET links":                                   {who: managers},
	"GET links/{vhost}":                           {who: members},
	"POST links/{vhost}/{name}/restart":           {who: policymakers, status: 404},
	"GET shovels/vhost/{vhost}/{name}":            {who: members, name: "absent", status: 404},
	"DELETE shovels/vhost/{vhost}/{name}":         {who: policymakers, name: "absent", status: 404},
	"DELETE shovels/vhost/{vhost}/{name}/restart": {who: policymakers, name: "absent", status: 404},
	"GET federation-links/state/down":             {who: managers},
	"GET federation-links/{vhost}/state/down":     {who: members},

	"DELETE federation-links/vhost/{vhost}/{name}/{key}/restart": {who: policymakers, status: 404},

	"GET shovels":                                 {who: managers},
	"GET shovels/{vhost}":                         {who: members},
	"GET federation-links":                        {who: managers},
	"GET federation-links/{vhost}":                {who: members},
	"* queues/quorum/{vhost}/{name}/replicas/...": {who: admins, status: 501},
	"* queues/quorum/replicas/on/{name}/{kind}":   {who: admins, status: 501},
	"* reset/...":                                 {who: admins, status: 501},
	"* stream/...":                                {who: managers, status: 501},
	"* traces/...":                                {who: managers, status: 501},
}

const policy = `{"pattern":"^none$","definition":{"max-length":1}}`

// fixture defines the callers, whose password is "secret", and one of everything, named "it", in the vhost "private".
func fixture() string {
	hash := auth.HashPassword(auth.SHA256, "secret").Hash
	var users, permissions []string
	for _, name := range append([]string{"it"}, callers...) {
		tag := strings.TrimPrefix(strings.ToLower(name), "untagged")
		users = append(users, fmt.Sprintf(`{"name":%q,"password_hash":%q,"tags":%q}`, name, hash, tag))
		if name != strings.ToUpper(name) {
			permissions = append(permissions, fmt.Sprintf(`{"user":%q,"vhost":"private","configure":".*","write":".*","read":".*"}`, name))
		}
	}
	return `{"users":[` + strings.Join(users, ",") + `],"permissions":[` + strings.Join(permissions, ",") + `],
		"vhosts":[{"name":"private"}],
		"topic_permissions":[{"user":"it","vhost":"private","exchange":"it","write":"","read":""}],
		"global_parameters":[{"name":"it","value":1}],
		"policies":[{"vhost":"private","name":"it",` + policy[1:] + `],
		"parameters":[{"vhost":"private","name":"it","component":"operator_policy","value":` + policy + `},
			{"vhost":"private","name":"limits","component":"vhost-limits","value":{"max-queues":5}}],
		"queues":[{"vhost":"private","name":"it","durable":true},{"vhost":"private","name":"past","durable":true,"arguments":{"x-retain":"1h"}}],
		"exchanges":[{"vhost":"private","name":"it","type":"topic","durable":true}],
		"bindings":[{"vhost":"private","source":"it","destination":"it","destination_type":"queue","routing_key":"it"}]}`
}

func TestEveryRouteWithEveryTag(t *testing.T) {
	n, routes, definitions := start(t, broker.Config{}), admin.Routes(), fixture()
	restore := func() {
		n.operator.do("POST /api/definitions", definitions).is(204)
		n.operator.do("DELETE /api/vhosts/private/deletion/protection", "").is(204)
		n.operator.do("DELETE /api/backup-holds/it", "").is(204)
		n.operator.do("GET /api/queues/private/it", "").is(200)
	}
	restore()
	for route := range expectations {
		if !slices.Contains(routes, route) {
			t.Errorf("%s is no route", route)
		}
	}
	for _, route := range routes {
		want, listed := expectations[route]
		if !listed {
			t.Errorf("%s is missing from the table", route)
			continue
		}
		request := strings.NewReplacer(
			"* ", "PUT /api/", " ", " /api/", "...", "a/b", "{vhost}", "private", "{name}", cmp.Or(want.name, "it"), "{kind}", "q", "{count}", "1", "{unit}", "days",
			"{user}", "it", "{source}", "it", "{key}", "it", "{exchange}", "it", "{connection}", "it", "{component}", "operator_policy",
		).Replace(route) + want.query

		if a := n.guest.as("", "").do(request, want.body); want.who != everyone && (a.status != 401 || a.header.Get("WWW-Authenticate") == "") {
			t.Errorf("%s with no login: status %d, headers %v", request, a.status, a.header)
		}
		for _, name := range callers {
			status := 401
			if slices.Contains(strings.Fields(want.who), name) {
				status = cmp.Or(want.status, 200)
			}
			a := n.guest.as(name, "secret").do(request, want.body)
			if a.status != status {
				t.Errorf("%s as %s: status %d, want %d: %.300s", request, name, a.status, status, a.body)
			}
			if !strings.HasPrefix(request, "GET ") && a.status < 300 {
				restore()
			}
			// A list of all vhosts must leave out those that the caller cannot see.
			if (name == "MANAGEMENT" || name == "POLICYMAKER") && a.status == 200 && strings.Contains(a.body, "private") {
				t.Errorf("%s as %s shows the vhost: %.300s", request, name, a.body)
			}
		}
	}
}
