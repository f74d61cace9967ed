import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;

/** Default clients under steady traffic, for sdk_failover.py. Argument: the endpoint. */
public final class Steady {
    private static final String TOPIC = "Java";

    private interface Step {
        void take(String number) throws ClientException;
    }

    public static void main(String[] args) throws ClientException {
        ClientServiceProvider sdk = ClientServiceProvider.loadService();
        ClientConfiguration defaults =
            ClientConfiguration.newBuilder().setEndpoints(args[0]).build();
        Map<String, FilterExpression> all = Map.of(TOPIC, FilterExpression.SUB_ALL);
        Producer producer =
            sdk.newProducerBuilder().setClientConfiguration(defaults).setTopics(TOPIC).build();
        SimpleConsumer consumer = sdk.newSimpleConsumerBuilder().setClientConfiguration(defaults)
            .setConsumerGroup("simpleJava").setAwaitDuration(Duration.ofSeconds(20))
            .setSubscriptionExpressions(all).build();
        sdk.newPushConsumerBuilder().setClientConfiguration(defaults).setConsumerGroup("pushJava")
            .setSubscriptionExpressions(all).setMessageListener(got -> {
                report("push", UTF_8.decode(got.getBody()));
                return ConsumeResult.SUCCESS;
            }).build();

        repeat(body -> {
            producer.send(
                sdk.newMessageBuilder().setTopic(TOPIC).setBody(body.getBytes(UTF_8)).build());
            report("send", body);
        });
        repeat(unused -> {
            for (MessageView got : consumer.receive(32, Duration.ofSeconds(10))) {
                report("simple", UTF_8.decode(got.getBody()));
                consumer.ack(got);
            }
        });
    }

    private static void report(String name, Object words) {
        System.out.println("@" + name + ": " + System.currentTimeMillis() + " " + words);
    }

    private static void repeat(Step step) {
        new Thread(() -> {
            for (int number = 0;; number++) {
                try {
                    step.take(String.valueOf(number));
                } catch (ClientException | RuntimeException e) {
                    report("failed", e);
                }
                LockSupport.parkNanos(Duration.ofMillis(10).toNanos());
            }
        }).start();
    }
}
