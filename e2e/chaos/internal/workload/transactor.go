package workload

import (
	"cmp"
	"errors"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

const transactors = 2

// errRefused ends a session whose transaction was refused. The checker judges whether there was cause.
var errRefused = errors.New("the transaction was refused")

// A transactor publishes in transactions: by itself, or as the publishing half of a worker.
type transactor struct{ author }

func (w *Workload) startTransactors() {
	for range transactors {
		t := &transactor{w.newAuthor("of transactions")}
		w.startProducer(&t.author, t.work)
	}
}

// A transaction is the publishes on a session since its last commit.
type transaction struct {
	*transactor
	session *session
	number  int
	places  []int // in the history
	err     error // of the first publish that failed
}

func (t *transactor) begin(s *session) *transaction {
	return &transaction{transactor: t, session: s, number: int(t.transactions.Add(1))}
}

func (t *transactor) work(s *session) error {
	closure := s.closure()
	err := s.Tx()
	for err == nil && t.rest(s.transport) {
		err = t.transact(s)
	}
	if errors.Is(err, errRefused) {
		return err
	}
	return cmp.Or(closure(), err)
}

func (t *transactor) transact(s *session) error {
	tx := t.begin(s)
	for range 2 + t.IntN(3) {
		tx.publish(history.Publish{}, mixed, t.anyRoute())
	}
	if t.oneIn(3) {
		tx.riskRefusal()
	}
	switch t.IntN(16) {
	case 0:
		t.noteAnswer(tx.places, history.Abandoned)
		return s.TxRollback()
	case 1:
		t.interrupt(s.transport)
	}
	return tx.commit()
}

// handle publishes the outputs of the inputs that the session has just acked, and commits.
func (t *transactor) handle(s *session, inputs []taken, f flow, reckless bool) error {
	tx := t.begin(s)
	for _, input := range inputs {
		for _, queue := range f.outputs {
			tx.publish(history.Publish{Input: input.id, Key: input.key}, small, routeTo(queue))
		}
	}
	if reckless && t.oneIn(5) {
		tx.riskRefusal()
	}
	if reckless && t.oneIn(10) {
		t.interrupt(s.transport)
	}
	return tx.commit()
}

func (tx *transaction) publish(record history.Publish, t traffic, r route) {
	if tx.err != nil {
		return
	}
	record.Session, record.Transaction = tx.session.number, tx.number
	message, places := tx.compose(record, t, r.queues...)
	tx.places = append(tx.places, places...)
	tx.err = tx.session.Publish(exchange, r.key, false, false, message)
}

// riskRefusal publishes to the queue with a limit: at times more than it can ever take, and else what fits unless it is filling.
func (tx *transaction) riskRefusal() {
	for range 1 + tx.IntN(limit+1) {
		tx.publish(history.Publish{}, small, routeTo(limited))
	}
}

func (tx *transaction) commit() error {
	if tx.err != nil {
		tx.noteAnswer(tx.places, history.Abandoned)
		return tx.err
	}
	now := tx.Now()
	tx.note(tx.places, func(p *history.Publish) { p.CommitSent = now })
	err := tx.session.TxCommit()
	tx.noteAnswer(tx.places, tx.answerOf(err))
	switch {
	case isRefusal(err):
		return errRefused
	case tx.session.interrupted:
		return cmp.Or(err, errCrash)
	}
	return err
}
