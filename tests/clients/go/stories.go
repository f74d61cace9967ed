// Whole uses of one feature each. They report what the application saw as "observed" events.
package main

import (
	"context"
	"fmt"
	"sort"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func init() {
	scenarios["Ordered"] = ordered
	scenarios["Retried"] = retried
	scenarios["Transacted"] = transacted
	scenarios["Requested"] = requested
	scenarios["Broadcast"] = broadcast
	scenarios["Traced"] = traced
	scenarios["SentTwice"] = sentTwice
	scenarios["Polled"] = polled
}

// An inbox notes each message as "body/reconsumeTimes".
type inbox chan string

type judge = func(*primitive.MessageExt) consumer.ConsumeResult

func accept(*primitive.MessageExt) consumer.ConsumeResult { return consumer.ConsumeSuccess }

func (r *run) listen(decide judge, more ...consumer.Option) (inbox, error) {
	seen := make(inbox, 100)
	client, err := rocketmq.NewPushConsumer(r.consumerOptions(more...)...)
	if err != nil {
		return nil, err
	}
	err = client.Subscribe(r.Topic, consumer.MessageSelector{},
		func(_ context.Context, all ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			seen <- fmt.Sprintf("%s/%d", all[0].Body, all[0].ReconsumeTimes)
			return decide(all[0]), nil
		})
	if err != nil {
		return nil, err
	}
	return seen, client.Start()
}

func (r *run) observe(value any) { r.emit("observed", fields{"value": value}) }

// Reports the next notes, and keeps the clients running until the scenario is stopped.
func (r *run) observeInboxes(count int, sorted bool, inboxes ...inbox) {
	for _, seen := range inboxes {
		var notes []string
		for len(notes) < count {
			notes = append(notes, <-seen)
		}
		if sorted {
			sort.Strings(notes)
		}
		r.observe(notes)
	}
	<-r.stopped
}

func (r *run) startProducer(more ...producer.Option) (rocketmq.Producer, error) {
	client, err := rocketmq.NewProducer(r.producerOptions(more...)...)
	if err != nil {
		return nil, err
	}
	return client, client.Start()
}

// Sends the bodies to one queue, and listens to the topic.
func (r *run) sendAndListen(bodies []string, decide judge, more ...consumer.Option) (inbox, error) {
	client, err := r.startProducer(producer.WithQueueSelector(producer.NewHashQueueSelector()))
	if err != nil {
		return nil, err
	}
	for _, body := range bodies {
		message := primitive.NewMessage(r.Topic, []byte(body)).WithShardingKey("order 7")
		if _, err := client.SendSync(context.Background(), message); err != nil {
			return nil, err
		}
	}
	return r.listen(decide, more...)
}

func ordered(r *run) error {
	stumbled := false
	seen, err := r.sendAndListen([]string{"created", "paid", "sent"},
		func(message *primitive.MessageExt) consumer.ConsumeResult {
			if string(message.Body) != "paid" || stumbled {
				return consumer.ConsumeSuccess
			}
			stumbled = true
			return consumer.SuspendCurrentQueueAMoment
		}, consumer.WithConsumerOrder(true))
	if err == nil {
		r.observeInboxes(4, false, seen)
	}
	return err
}

func retried(r *run) error {
	seen, err := r.sendAndListen([]string{"poison"},
		func(*primitive.MessageExt) consumer.ConsumeResult { return consumer.ConsumeRetryLater },
		consumer.WithMaxReconsumeTimes(2))
	if err == nil {
		r.observeInboxes(3, false, seen)
	}
	return err
}

func broadcast(r *run) error {
	model := consumer.WithConsumerModel(consumer.BroadCasting)
	first, err := r.sendAndListen([]string{"a", "b", "c", "d"}, accept, model,
		consumer.WithInstance("first"))
	if err != nil {
		return err
	}
	second, err := r.listen(accept, model, consumer.WithInstance("second"))
	if err == nil {
		r.observeInboxes(4, true, first, second)
	}
	return err
}

type localTransactions map[string]primitive.LocalTransactionState

func (l localTransactions) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	return l[string(m.Body)]
}

func (l localTransactions) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	if string(m.Body) == "UNKNOW" {
		return primitive.CommitMessageState
	}
	return primitive.UnknowState
}

func transacted(r *run) error {
	outcomes := localTransactions{"ROLLBACK_MESSAGE": primitive.RollbackMessageState,
		"COMMIT_MESSAGE": primitive.CommitMessageState, "UNKNOW": primitive.UnknowState}
	client, err := rocketmq.NewTransactionProducer(outcomes, r.producerOptions()...)
	if err != nil {
		return err
	}
	if err := client.Start(); err != nil {
		return err
	}
	for body := range outcomes {
		message := primitive.NewMessage(r.Topic, []byte(body))
		if _, err := client.SendMessageInTransaction(context.Background(), message); err != nil {
			return err
		}
	}
	seen, err := r.listen(accept)
	if err == nil {
		r.observeInboxes(2, true, seen)
	}
	return err
}

func requested(r *run) error {
	client, err := r.startProducer()
	if err != nil {
		return err
	}
	_, err = r.listen(func(request *primitive.MessageExt) consumer.ConsumeResult {
		reply, err := consumer.CreateReplyMessage(request, nil)
		if err == nil {
			// CreateReplyMessage drops the body that it is given.
			reply.Body = []byte("pong")
			_, err = client.SendSync(context.Background(), reply)
		}
		if err != nil {
			return consumer.ConsumeRetryLater
		}
		return consumer.ConsumeSuccess
	})
	if err != nil {
		return err
	}
	request := primitive.NewMessage(r.Topic, []byte("ping"))
	reply, err := client.Request(context.Background(), time.Minute, request)
	if err == nil {
		r.observe(string(reply.Body))
	}
	return err
}

func traced(r *run) error {
	client, err := r.startProducer(producer.WithTrace(&primitive.TraceConfig{
		Access: primitive.Local, Resolver: r.resolver()}))
	if err != nil {
		return err
	}
	result, err := client.SendSync(context.Background(), primitive.NewMessage(r.Topic, []byte("traced")))
	if err == nil && result.Status == primitive.SendOK {
		r.observe("SEND_OK")
		<-r.stopped
	}
	return err
}

func sentTwice(r *run) error {
	client, err := r.startProducer()
	if err != nil {
		return err
	}
	message := primitive.NewMessage(r.Topic, []byte("once"))
	first, err := client.SendSync(context.Background(), message)
	if err != nil {
		return err
	}
	again, err := client.SendSync(context.Background(), message)
	if err == nil {
		r.observe(first.OffsetMsgID == again.OffsetMsgID)
	}
	return err
}

func polled(r *run) error {
	sender, err := r.startProducer()
	if err != nil {
		return err
	}
	if _, err := sender.SendSync(context.Background(), primitive.NewMessage(r.Topic, []byte("a"))); err != nil {
		return err
	}
	client, err := r.startPullConsumer()
	if err != nil {
		return err
	}
	found, err := client.Poll(context.Background(), time.Minute)
	if err == nil {
		r.observe(string(found.GetMsgList()[0].Body))
	}
	return err
}
