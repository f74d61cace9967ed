package scenarios;

import java.nio.charset.StandardCharsets;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;

/** Defers a message to "topic" in each way that the client has, and recalls one. */
public final class Timers implements Scenario {
    @Override
    public void run(Context context) throws Exception {
        DefaultMQProducer producer = context.producer();

        Message level = message(context, "level");
        level.setDelayTimeLevel(1);
        producer.send(level);

        Message seconds = message(context, "seconds");
        seconds.setDelayTimeSec(1);
        producer.send(seconds);

        Message millis = message(context, "millis");
        millis.setDelayTimeMs(1250);
        producer.send(millis);

        Message recalled = message(context, "recalled");
        recalled.setDeliverTimeMs(System.currentTimeMillis() + 4000);
        SendResult sent = producer.send(recalled);
        String id = producer.recallMessage(context.topic(), sent.getRecallHandle());
        context.emit("recalled", "id", id, "sentId", sent.getMsgId());

        Message last = message(context, "last");
        last.setDeliverTimeMs(recalled.getDeliverTimeMs() + 1);
        producer.send(last);
    }

    private static Message message(Context context, String body) {
        return new Message(context.topic(), body.getBytes(StandardCharsets.UTF_8));
    }
}
