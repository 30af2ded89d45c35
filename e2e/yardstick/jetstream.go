//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"time"
)

// On JetStream a queue is a work-queue stream on disk with three replicas, and one durable pull consumer with
// explicit acks. A publish is confirmed by the stream's acknowledgement.

const durableName = "workers"

// newInbox returns a subject for replies that no other connection has.
func newInbox() string { return "_INBOX." + rand.Text()[:8] }

// createStreams is declare for JetStream. A stream and its consumer have the same leader, as a queue has only one.
func (c *cluster) createStreams(count int) []string {
	api := jetStreamAPI{cluster: c, inbox: newInbox()}
	var err error
	api.conn, err = dialNATS(c.urls[0], api.inbox+".*")
	c.must(err)
	defer api.conn.Close()
	names := make([]string, count)
	for i := range names {
		names[i] = "q" + strconv.Itoa(i)
		api.insist("STREAM.CREATE."+names[i],
			fmt.Sprintf(`{"name":%[1]q,"subjects":[%[1]q],"retention":"workqueue","storage":"file","num_replicas":%d}`, names[i], nodes))
		// The pull requests bound what is unacked, and nothing is delivered again for being slow.
		api.insist("CONSUMER.CREATE."+names[i]+"."+durableName,
			fmt.Sprintf(`{"stream_name":%q,"config":{"durable_name":%q,"ack_policy":"explicit","ack_wait":%d,"max_ack_pending":-1}}`,
				names[i], durableName, time.Hour))
	}
	for i, name := range names {
		api.moveLeader("STREAM", name, i%nodes)
		api.moveLeader("CONSUMER", name+"."+durableName, i%nodes)
	}
	return names
}

type jetStreamAPI struct {
	*cluster
	conn     *natsLink
	inbox    string
	requests int
}

type jetStreamResponse struct {
	Error   *struct{ Description string }
	Cluster struct{ Leader string }
}

func (a *jetStreamAPI) request(subject, body string) (response jetStreamResponse, err error) {
	a.requests++
	reply := a.inbox + "." + strconv.Itoa(a.requests)
	a.must(a.conn.SetDeadline(time.Now().Add(2 * time.Second))) // a group without a leader may not answer
	if _, err := a.conn.Write(appendPub(nil, []byte("$JS.API."+subject), []byte(reply), []byte(body))); err != nil {
		return response, err
	}
	var m natsMessage
	for string(m.subject) != reply {
		if m, err = a.conn.next(); err != nil {
			return response, err
		}
	}
	if len(m.header) > 0 {
		return response, fmt.Errorf("status %q", m.header)
	}
	if err := json.Unmarshal(m.body, &response); err != nil || response.Error == nil {
		return response, err
	}
	return response, fmt.Errorf("refused: %s", response.Error.Description)
}

// insist repeats an idempotent request until it succeeds, because elections make JetStream refuse for a while.
func (a *jetStreamAPI) insist(subject, body string) jetStreamResponse {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		response, err := a.request(subject, body)
		if err == nil {
			return response
		}
		if time.Now().After(deadline) {
			a.must(fmt.Errorf("%s: %w", subject, err))
		}
	}
}

// moveLeader has a node lead a STREAM or a CONSUMER.
func (a *jetStreamAPI) moveLeader(kind, name string, node int) {
	wanted := "node" + strconv.Itoa(node)
	a.await(wanted+" to lead "+name, time.Minute, func() bool {
		leader := a.insist(kind+".INFO."+name, "").Cluster.Leader
		if leader != wanted && leader != "" {
			// Whether it worked shows in the next answer.
			_, _ = a.request(kind+".LEADER.STEPDOWN."+name, fmt.Sprintf(`{"placement":{"preferred":%q}}`, wanted))
			time.Sleep(50 * time.Millisecond)
		}
		return leader == wanted
	})
}

// openJetStreamPublisher ends each reply subject with the message's sequence number.
func (l *load) openJetStreamPublisher(s source, settled settler) (net.Conn, encoder) {
	prefix := newInbox() + "."
	conn, err := dialNATS(l.urls[s.node%nodes], prefix+"*")
	l.must(err)
	go func() {
		for {
			m, err := conn.next()
			if l.over(err) {
				return
			}
			seq, err := strconv.ParseUint(string(m.subject[len(prefix):]), 10, 64)
			l.must(err)
			settled(seq, len(m.header) == 0 && !bytes.Contains(m.body, []byte(`"error"`)))
		}
	}()
	reply := []byte(prefix)
	return conn, func(buffer []byte, seq int, body []byte) []byte {
		reply = strconv.AppendInt(reply[:len(prefix)], int64(seq), 10)
		return appendPub(buffer, []byte(s.keys[seq%len(s.keys)]), reply, body)
	}
}

// pull is consume for JetStream. Like the stock clients, it asks for more when half of a stream's prefetch is used.
// A work queue takes an ack for each message, so those are sent together whenever it has caught up with the socket.
func (l *load) pull(node, prefetch int, streams []string) {
	inbox := newInbox()
	conn, err := dialNATS(l.urls[node%nodes], inbox)
	l.must(err)
	var out []byte
	ask := func(stream string, count int) {
		out = appendPub(out, []byte("$JS.API.CONSUMER.MSG.NEXT."+stream+"."+durableName), []byte(inbox), fmt.Appendf(nil, `{"batch":%d}`, count))
	}
	used := map[string]*int{}
	for _, stream := range streams {
		used[stream] = new(int)
		ask(stream, prefetch)
	}
	_, err = conn.Write(out)
	l.must(err)
	out = out[:0]
	go func() {
		for unacked := 0; ; {
			m, err := conn.next()
			if l.over(err) {
				return
			}
			count := used[string(m.subject)]
			if count == nil || len(m.body) != l.size {
				l.must(fmt.Errorf("not a delivery: %d bytes for %q, with the header %q", len(m.body), m.subject, m.header))
				return
			}
			l.arrived(m.body)
			l.delivered.Add(1)
			out = appendPub(out, m.reply, nil, nil)
			unacked++
			*count++
			if *count >= prefetch/2 {
				ask(string(m.subject), *count)
				*count = 0
			}
			if unacked >= prefetch/4 || conn.in.Buffered() == 0 {
				if _, err := conn.Write(out); l.over(err) {
					return
				}
				out, unacked = out[:0], 0
			}
		}
	}()
}
