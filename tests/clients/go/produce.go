package main

import (
	"context"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func init() { scenarios["Produce"] = produce }

func (r *run) resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver(strings.Split(r.Namesrv, ";"))
}

func (r *run) producerOptions(more ...producer.Option) []producer.Option {
	return append([]producer.Option{
		producer.WithNsResolver(r.resolver()),
		producer.WithCredentials(r.credentials()),
		producer.WithGroupName("producer_" + r.ID),
		producer.WithSendMsgTimeout(20 * time.Second),
	}, more...)
}

// Sends "messages" to "topic". "mode" is sync, async, batch or oneway (runs until stopped).
func produce(r *run) error {
	client, err := rocketmq.NewProducer(r.producerOptions()...)
	if err != nil {
		return err
	}
	if err := client.Start(); err != nil {
		return err
	}
	defer client.Shutdown()

	mode := r.text("mode", "sync")
	if mode == "batch" {
		return r.send(client, mode, r.messages()...)
	}
	for _, message := range r.messages() {
		if err := r.send(client, mode, message); err != nil {
			return err
		}
	}
	if mode == "oneway" {
		<-r.stopped
	}
	return nil
}

func (r *run) send(client rocketmq.Producer, mode string, messages ...*primitive.Message) error {
	ctx := context.Background()
	outcome := make(chan error, 1)
	report := func(_ context.Context, result *primitive.SendResult, err error) {
		if err == nil {
			r.emitSent(result)
		}
		outcome <- err
	}
	switch mode {
	case "oneway":
		return client.SendOneWay(ctx, messages...)
	case "async":
		if err := client.SendAsync(ctx, report, messages...); err != nil {
			return err
		}
	default:
		result, err := client.SendSync(ctx, messages...)
		report(ctx, result, err)
	}
	return <-outcome
}
