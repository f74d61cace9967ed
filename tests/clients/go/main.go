// Runs one scenario with the official Go client. The first line of stdin is a JSON object with
// the scenario's name and arguments, the end of stdin stops it, and stdout has its events.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

// Each scenario's file adds it from an init function.
var scenarios = map[string]func(*run) error{}

type fields map[string]any

type run struct {
	ID       string `json:"run"`
	Scenario string
	Namesrv  string
	Topic    string
	Group    string
	Messages []struct {
		Body, Tags, Keys string
		Properties       fields
	}
	args    fields
	stopped chan struct{}
}

func (r *run) text(name, fallback string) string {
	if value, found := r.args[name]; found {
		return fmt.Sprint(value)
	}
	return fallback
}

// Empty without the arguments "accessKey" and "secretKey".
func (r *run) credentials() primitive.Credentials {
	return primitive.Credentials{AccessKey: r.text("accessKey", ""),
		SecretKey: r.text("secretKey", ""), SecurityToken: r.text("token", "")}
}

func (r *run) messages() []*primitive.Message {
	var messages []*primitive.Message
	for _, given := range r.Messages {
		message := primitive.NewMessage(r.Topic, []byte(given.Body))
		message.WithProperty(primitive.PropertyTags, given.Tags)
		message.WithProperty(primitive.PropertyKeys, given.Keys)
		for name, value := range given.Properties {
			message.WithProperty(name, fmt.Sprint(value))
		}
		messages = append(messages, message)
	}
	return messages
}

func (r *run) emit(event string, line fields) {
	line["run"], line["event"], line["timeMs"] = r.ID, event, time.Now().UnixMilli()
	text, err := json.Marshal(line)
	if err != nil {
		panic(err)
	}
	fmt.Printf("@%s\n", text)
}

func (r *run) emitSent(result *primitive.SendResult) {
	names := []string{"SEND_OK", "FLUSH_DISK_TIMEOUT", "FLUSH_SLAVE_TIMEOUT",
		"SLAVE_NOT_AVAILABLE", "UNKNOWN_ERROR"}
	r.emit("sent", fields{"status": names[result.Status], "id": result.MsgID,
		"queue": result.MessageQueue.QueueId, "offset": result.QueueOffset,
		"offsetId": result.OffsetMsgID})
}

func (r *run) emitMessage(event string, message *primitive.MessageExt) {
	r.emit(event, fields{"body": string(message.Body), "topic": message.Topic,
		"id": message.MsgId, "queue": message.Queue.QueueId, "offset": message.QueueOffset,
		"reconsumeTimes": message.ReconsumeTimes, "properties": message.GetProperties()})
}

func (r *run) execute() error {
	var command json.RawMessage
	if err := json.NewDecoder(os.Stdin).Decode(&command); err != nil {
		return err
	}
	for _, target := range []any{r, &r.args} {
		if err := json.Unmarshal(command, target); err != nil {
			return err
		}
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(r.stopped)
	}()
	scenario, found := scenarios[r.Scenario]
	if !found {
		return fmt.Errorf("there is no scenario %q", r.Scenario)
	}
	return scenario(r)
}

func main() {
	rlog.SetLogLevel("warn")
	r := &run{stopped: make(chan struct{})}
	if err := r.execute(); err != nil {
		r.emit("failed", fields{"error": err.Error()})
		os.Exit(1)
	}
	r.emit("done", fields{})
}
