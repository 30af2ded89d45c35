package forward

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct{ sent, received, opened prometheus.Counter }

func newMetrics(registry prometheus.Registerer, inFlightBytes func() int64) metrics {
	factory := promauto.With(registry)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "warren_forward_in_flight_bytes", Help: "Commands that this node has sent to leaders on other nodes, and that they have not answered.",
	}, func() float64 { return float64(inFlightBytes()) })
	return metrics{
		sent: factory.NewCounter(prometheus.CounterOpts{
			Name: "warren_forward_sent_bytes_total", Help: "Commands, answers and deliveries sent on forwarding streams.",
		}),
		received: factory.NewCounter(prometheus.CounterOpts{
			Name: "warren_forward_received_bytes_total", Help: "Commands, answers and deliveries received on forwarding streams.",
		}),
		opened: factory.NewCounter(prometheus.CounterOpts{
			Name: "warren_forward_streams_opened_total", Help: "Forwarding streams that this node has opened to other nodes.",
		}),
	}
}
