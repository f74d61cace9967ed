package scenarios;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;

/**
 * Sends to "topic" until stopped, one message at a time, then reports every SEND_OK. With
 * "askAfterError" it fetches the route after each failure; otherwise it has default settings.
 */
public final class SteadySends implements Scenario {
    private static final int PAUSE_MS = 5;
    private static final int PROGRESS_MS = 200;

    private String lastError = "";

    @Override
    public void run(Context context) throws Exception {
        boolean asks = context.args.getBooleanValue("askAfterError");
        DefaultMQProducer producer = context.configure(new DefaultMQProducer("steady"));
        producer.setSendMsgTimeout(context.number("timeoutMs", producer.getSendMsgTimeout()));
        producer.start();
        context.onClose(producer::shutdown);

        List<List<Object>> acknowledged = new ArrayList<>();
        int failures = 0;
        long reportedMs = 0;
        while (!context.isStopped()) {
            long startedMs = System.currentTimeMillis();
            String body = Long.toString(System.nanoTime());
            SendResult result = trySend(producer, context.topic(), body);
            long endedMs = System.currentTimeMillis();
            if (result != null) {
                int queue = result.getMessageQueue().getQueueId();
                acknowledged.add(List.of(endedMs, queue, result.getQueueOffset(), body));
                if (endedMs - reportedMs >= PROGRESS_MS) {
                    context.emit("progress", "startedMs", startedMs, "failures", failures);
                    reportedMs = endedMs;
                }
            } else {
                failures++;
                if (asks) {
                    askForRoute(producer, context.topic());
                }
            }
            Thread.sleep(PAUSE_MS);
        }
        context.emit("summary", "acknowledged", acknowledged, "failures", failures,
            "lastError", lastError);
    }

    /** Null for anything but SEND_OK. */
    private SendResult trySend(DefaultMQProducer producer, String topic, String body) {
        try {
            Message message = new Message(topic, body.getBytes(StandardCharsets.UTF_8));
            SendResult result = producer.send(message);
            if (result.getSendStatus() == SendStatus.SEND_OK) {
                return result;
            }
            lastError = result.getSendStatus().name();
        } catch (Exception error) {
            lastError = String.valueOf(error.getCause() == null ? error : error.getCause());
        }
        return null;
    }

    @SuppressWarnings("deprecation")
    private static void askForRoute(DefaultMQProducer producer, String topic) {
        producer.getDefaultMQProducerImpl().getMqClientFactory()
            .updateTopicRouteInfoFromNameServer(topic);
    }
}
