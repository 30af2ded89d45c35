package entry

import "github.com/warrenmq/warren/internal/codec"

// The tags of optional fields. These numbers are stored, so none may change. Those that are exported are
// of the state machine's snapshots.
const (
	tagRules         codec.Tag = 1
	tagDefaultLimit  codec.Tag = 2
	tagAtMostOnce    codec.Tag = 3
	tagHistoryParked codec.Tag = 4
	tagHistoryMoved  codec.Tag = 5
	tagRouteLost     codec.Tag = 6
	tagRefused       codec.Tag = 7
	tagActParked     codec.Tag = 8

	TagMarks            codec.Tag = 9
	TagParked           codec.Tag = 10
	TagParkingCounters  codec.Tag = 11
	TagOutgoingPriority codec.Tag = 12
	TagArrived          codec.Tag = 13
	TagTargetFull       codec.Tag = 14
	TagSpared           codec.Tag = 15
	TagIsolatedUntil    codec.Tag = 16
	TagKeepsDeliveries  codec.Tag = 17
	TagAhead            codec.Tag = 18
	TagDeserted         codec.Tag = 19

	tagKeyIsMessageID codec.Tag = 20
	tagRetried        codec.Tag = 21
	tagCacheKey       codec.Tag = 22
	tagWindowOnly     codec.Tag = 23
	tagCacheStay      codec.Tag = 24
	TagKeyIndex       codec.Tag = 25

	tagDeclares codec.Tag = 26

	tagOrderKey codec.Tag = 27
	TagKeyOrder codec.Tag = 28

	tagPrepared         codec.Tag = 29
	tagKeyEntered       codec.Tag = 30
	TagPrepared         codec.Tag = 31
	TagTransactions     codec.Tag = 32
	TagCoordinator      codec.Tag = 33
	TagReplyQueues      codec.Tag = 34
	TagDecisionCounters codec.Tag = 35
	TagLateMessages     codec.Tag = 36

	tagRetention    codec.Tag = 37
	tagClient       codec.Tag = 38
	tagStory        codec.Tag = 39
	tagRewound      codec.Tag = 40
	tagActPast      codec.Tag = 41
	TagPast         codec.Tag = 42
	TagPastCounters codec.Tag = 43
	TagOutgoingSize codec.Tag = 44
	TagRewindsUpTo  codec.Tag = 45

	TagBuffer       codec.Tag = 46
	TagMaybeSeen    codec.Tag = 47
	TagGiveBack     codec.Tag = 48
	TagWasReadAhead codec.Tag = 49

	tagTicket  codec.Tag = 60
	TagTickets codec.Tag = 61

	TagRevival codec.Tag = 62

	TagLimited  codec.Tag = 63
	TagModified codec.Tag = 64

	tagLinkAttempt   codec.Tag = 80
	tagLinkTicket    codec.Tag = 81
	TagOutboundLinks codec.Tag = 82
	TagInboundLinks  codec.Tag = 83
	TagLinkNumber    codec.Tag = 84
	TagLinkDelivery  codec.Tag = 85
	TagKeptForLink   codec.Tag = 86
	TagKeptForLinks  codec.Tag = 87
	tagInspectedLink codec.Tag = 88

	tagCopy      codec.Tag = 100
	TagFollowing codec.Tag = 101
)

// OptionalFlag codes a flag that takes no room unless it is set.
func OptionalFlag(c *codec.Coder, tag codec.Tag, flag *bool) {
	codec.Optional(c, tag, flag, func() {
		if c.Decoding() {
			*flag = true
		}
	})
}
