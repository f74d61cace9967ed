package main

import (
	"context"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

func init() {
	scenarios["Consume"] = consume
	scenarios["Poll"] = poll
}

type listener = func(context.Context, ...*primitive.MessageExt) (consumer.ConsumeResult, error)

// Consumes "topic" in "group", filtered by "tags" or "sql", until stopped.
func consume(r *run) error {
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: r.text("tags", "*")}
	if sql := r.text("sql", ""); sql != "" {
		selector = consumer.MessageSelector{Type: consumer.SQL92, Expression: sql}
	}
	return r.consumeUntilStopped(selector, r.receive)
}

// Polls "topic" in "group" with the pull consumer, until stopped.
func poll(r *run) error {
	client, err := r.startPullConsumer()
	if err != nil {
		return err
	}
	ctx := context.Background()
	for {
		select {
		case <-r.stopped:
			return client.Shutdown()
		default:
		}
		if found, err := client.Poll(ctx, time.Second); err == nil {
			result, _ := r.receive(ctx, found.GetMsgList()...)
			client.ACK(ctx, found, result)
		}
	}
}

func (r *run) startPullConsumer() (rocketmq.PullConsumer, error) {
	client, err := rocketmq.NewPullConsumer(r.consumerOptions()...)
	if err != nil {
		return nil, err
	}
	if err := client.Subscribe(r.Topic, consumer.MessageSelector{}); err != nil {
		return nil, err
	}
	return client, client.Start()
}

func (r *run) receive(_ context.Context, all ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
	for _, message := range all {
		r.emitMessage("received", message)
	}
	return consumer.ConsumeSuccess, nil
}

func (r *run) consumerOptions(more ...consumer.Option) []consumer.Option {
	return append([]consumer.Option{
		consumer.WithNsResolver(r.resolver()),
		consumer.WithCredentials(r.credentials()),
		consumer.WithGroupName(r.Group),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
	}, more...)
}

func (r *run) consumeUntilStopped(selector consumer.MessageSelector, handle listener,
	more ...consumer.Option) error {
	client, err := rocketmq.NewPushConsumer(r.consumerOptions(more...)...)
	if err != nil {
		return err
	}
	if err := client.Subscribe(r.Topic, selector, handle); err != nil {
		return err
	}
	if err := client.Start(); err != nil {
		return err
	}
	r.emit("started", fields{})
	<-r.stopped
	return client.Shutdown()
}
