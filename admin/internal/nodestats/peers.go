package nodestats

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/admin/internal/reportpb"
	"github.com/warrenmq/warren/cluster"
)

const (
	// protocolVersion changes when a field of Question or Report gets another meaning. New fields need no change.
	protocolVersion = 1
	pieceBytes      = 256 << 10
	maxReportBytes  = 1 << 30
	// peerTimeout bounds a call to a peer that still answers its pings.
	peerTimeout = 10 * time.Second
	silencePoll = 50 * time.Millisecond
	// namesPerClose keeps a request to close connections well below gRPC's limit on a message.
	namesPerClose = 1000
)

var errSilent = errors.New("the node is out of touch")

// Nodes of two releases read each other's questions and reports during an upgrade. So, unlike the
// decoders of what is stored, this one skips a field that it does not know, and leaves one that is
// absent at zero. The keys are the Go fields' names: testdata/fields.txt pins them against renames.
//
// Names are any bytes, not always UTF-8, so strings travel as byte strings. The options are constant and valid.
var (
	encoding, _ = cbor.EncOptions{String: cbor.StringToByteString, Time: cbor.TimeUnixMicro}.EncMode()
	decoding, _ = cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()
)

// call runs f against a peer, and gives up as soon as that falls silent.
func (s *Collector) call(ctx context.Context, id cluster.NodeID, f func(context.Context, reportpb.ReportsClient) error) error {
	conn, err := s.Node.Peers.Conn(id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- f(ctx, reportpb.NewReportsClient(conn)) }()
	for s.reachable(id) {
		select {
		case err := <-done:
			return err
		case <-time.After(silencePoll):
		}
	}
	cancel()
	<-done
	return errSilent
}

func (s *Collector) ask(ctx context.Context, id cluster.NodeID, q Question) (*Report, error) {
	if id == s.Node.ID() {
		return s.Local(q), nil
	}
	question, err := encoding.Marshal(q)
	if err != nil {
		return nil, err
	}
	var data []byte
	err = s.call(ctx, id, func(ctx context.Context, peer reportpb.ReportsClient) error {
		pieces, err := peer.Report(ctx, &reportpb.Question{Version: protocolVersion, Data: question})
		for err == nil {
			var piece *reportpb.Piece
			piece, err = pieces.Recv()
			data = append(data, piece.GetData()...)
			if len(data) > maxReportBytes {
				return fmt.Errorf("the report is longer than %d bytes", maxReportBytes)
			}
		}
		return err
	})
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	report := new(Report)
	if err := decoding.Unmarshal(data, report); err != nil {
		return nil, err
	}
	return report, nil
}

// CloseConnections closes connections of one node with reply code 320. Those that are gone already are fine.
func (s *Collector) CloseConnections(ctx context.Context, id cluster.NodeID, names []string, reason string) error {
	if id == s.Node.ID() {
		s.closeLocal(names, reason)
		return nil
	}
	return s.call(ctx, id, func(ctx context.Context, peer reportpb.ReportsClient) error {
		for some := range slices.Chunk(names, namesPerClose) {
			if _, err := peer.Close(ctx, &reportpb.CloseRequest{Version: protocolVersion, Connections: some, Reason: []byte(reason)}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Collector) closeLocal(names []string, reason string) {
	for _, name := range names {
		s.Clients.CloseConnection(name, reason)
	}
}

type server struct {
	reportpb.UnimplementedReportsServer
	s *Collector
}

func checkVersion(version uint32) error {
	if version != protocolVersion {
		return status.Errorf(codes.FailedPrecondition, "unknown report format %d: this release speaks format %d", version, protocolVersion)
	}
	return nil
}

func (p *server) Report(request *reportpb.Question, pieces grpc.ServerStreamingServer[reportpb.Piece]) error {
	if err := checkVersion(request.GetVersion()); err != nil {
		return err
	}
	var q Question
	if err := decoding.Unmarshal(request.GetData(), &q); err != nil {
		return err
	}
	data, err := encoding.Marshal(p.s.Local(q))
	if err != nil {
		return err
	}
	for piece := range slices.Chunk(data, pieceBytes) {
		if err := pieces.Send(&reportpb.Piece{Data: piece}); err != nil {
			return err
		}
	}
	return nil
}

func (p *server) Close(_ context.Context, request *reportpb.CloseRequest) (*reportpb.CloseReply, error) {
	if err := checkVersion(request.GetVersion()); err != nil {
		return nil, err
	}
	p.s.closeLocal(request.GetConnections(), string(request.GetReason()))
	return &reportpb.CloseReply{}, nil
}
