import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Predicate;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/**
 * Runs the gRPC SDK's scenarios side by side, and prints what each saw as "@name: words".
 * Arguments: endpoint, access key, secret key. Input says that the master has been killed.
 */
public final class SdkScenarios {
    private static final ClientServiceProvider SDK = ClientServiceProvider.loadService();
    private static final Duration HIDDEN = Duration.ofMinutes(5);
    private static final FilterExpression ALL = FilterExpression.SUB_ALL;
    private static ClientConfiguration configuration;
    private static Producer producer;

    public static void main(String[] args) throws Exception {
        configuration = configure(args[0], args[1], args[2]);
        producer = SDK.newProducerBuilder().setClientConfiguration(configuration)
            .setTopics("Orders", "Payments")
            .setTransactionChecker(asked -> body(asked).equals("orphan")
                ? TransactionResolution.COMMIT : TransactionResolution.UNKNOWN)
            .build();
        start("stranger", () -> refusal(configure(args[0], args[1], "wrong")));
        start("normal", SdkScenarios::normal);
        start("delay", SdkScenarios::delay);
        start("transaction", SdkScenarios::transaction);
        start("priority", SdkScenarios::priority);
        start("retry", SdkScenarios::retry);
        start("fifo", SdkScenarios::fifo);
        start("failover", SdkScenarios::failover);
    }

    private static ClientConfiguration configure(String endpoint, String key, String secret) {
        // On a busy machine a cold JVM outlasts the default of 3 s.
        return ClientConfiguration.newBuilder().setEndpoints(endpoint)
            .setRequestTimeout(Duration.ofSeconds(30))
            .setCredentialProvider(new StaticSessionCredentialsProvider(key, secret)).build();
    }

    private static void start(String name, Callable<Collection<?>> scenario) {
        new Thread(() -> {
            try {
                report(name, scenario.call());
            } catch (Exception e) {
                e.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        }).start();
    }

    private static void report(String name, Collection<?> words) {
        System.out.println(
            "@" + name + ": " + String.join(" ", words.stream().map(String::valueOf).toList()));
    }

    private static MessageBuilder message(String topic, String body) {
        return SDK.newMessageBuilder().setTopic(topic).setBody(body.getBytes(UTF_8));
    }

    private static String body(MessageView message) {
        return UTF_8.decode(message.getBody()).toString();
    }

    private static SimpleConsumer simpleConsumer(String topic, FilterExpression filter)
            throws ClientException {
        return SDK.newSimpleConsumerBuilder().setClientConfiguration(configuration)
            .setConsumerGroup("of" + topic).setAwaitDuration(Duration.ofSeconds(1))
            .setSubscriptionExpressions(Map.of(topic, filter)).build();
    }

    private static void pushConsumer(String topic, Predicate<MessageView> succeeds)
            throws ClientException {
        SDK.newPushConsumerBuilder().setClientConfiguration(configuration)
            .setConsumerGroup("pushed" + topic).setSubscriptionExpressions(Map.of(topic, ALL))
            .setMessageListener(
                got -> succeeds.test(got) ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE)
            .build();
    }

    private static MessageView next(SimpleConsumer consumer) throws ClientException {
        List<MessageView> got = List.of();
        while (got.isEmpty()) {
            got = consumer.receive(1, HIDDEN);
        }
        return got.get(0);
    }

    private static List<String> take(BlockingQueue<String> seen, int count)
            throws InterruptedException {
        List<String> taken = new ArrayList<>();
        while (taken.size() < count) {
            taken.add(seen.take());
        }
        return taken;
    }

    private static List<?> refusal(ClientConfiguration stranger) {
        try {
            SDK.newProducerBuilder().setClientConfiguration(stranger).setTopics("Orders").build();
            return List.of("admitted");
        } catch (ClientException | IllegalStateException e) {
            Throwable cause = e;
            while (cause.getCause() != null) {
                cause = cause.getCause();
            }
            return List.of(cause.getClass().getSimpleName());
        }
    }

    private static List<?> normal() throws ClientException {
        FilterExpression dear = new FilterExpression("price > 10", FilterExpressionType.SQL92);
        SimpleConsumer consumer = simpleConsumer("Orders", dear);
        producer.send(message("Orders", "cheap").addProperty("price", "1").build());
        SendReceipt receipt = producer.send(message("Orders", "dear").setTag("paid")
            .setKeys("order-1").addProperty("price", "20").build());
        MessageView first = next(consumer);
        consumer.changeInvisibleDuration(first, Duration.ofMillis(100));
        MessageView again = next(consumer);
        consumer.ack(again);
        return List.of(body(again), again.getTag().get(), again.getKeys(), again.getProperties(),
            again.getMessageId().equals(receipt.getMessageId()), first.getDeliveryAttempt(),
            again.getDeliveryAttempt());
    }

    private static List<?> delay() throws ClientException {
        SimpleConsumer consumer = simpleConsumer("Reminders", ALL);
        SendReceipt late = producer.send(message("Reminders", "recalled")
            .setDeliveryTimestamp(System.currentTimeMillis() + 600_000).build());
        Object recalled =
            producer.recallMessage("Reminders", late.getRecallHandle()).getMessageId();
        long due = System.currentTimeMillis() + 2000;
        producer.send(message("Reminders", "kept").setDeliveryTimestamp(due).build());
        MessageView got = next(consumer);
        return List.of(recalled.equals(late.getMessageId()), body(got),
            got.getDeliveryTimestamp().get() - due, System.currentTimeMillis() >= due);
    }

    private static List<?> transaction() throws ClientException {
        SimpleConsumer consumer = simpleConsumer("Payments", ALL);
        Transaction undone = producer.beginTransaction();
        producer.send(message("Payments", "undone").build(), undone);
        undone.rollback();
        Transaction done = producer.beginTransaction();
        producer.send(message("Payments", "done").build(), done);
        done.commit();
        producer.send(message("Payments", "orphan").build(), producer.beginTransaction());
        return List.of(body(next(consumer)), body(next(consumer)));
    }

    private static List<?> priority() throws ClientException {
        for (int priority : new int[] {1, 0, 2}) {
            producer.send(message("Jobs", "job").setPriority(priority).build());
        }
        SimpleConsumer consumer = simpleConsumer("Jobs", ALL);
        return List.of(next(consumer), next(consumer), next(consumer)).stream()
            .map(got -> got.getPriority().get()).toList();
    }

    private static List<?> retry() throws Exception {
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        pushConsumer("Faults", got -> {
            seen.add(body(got) + got.getDeliveryAttempt());
            return false;
        });
        producer.send(message("Faults", "bad").build());
        return take(seen, 2);
    }

    private static List<?> fifo() throws Exception {
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        pushConsumer("Steps", got -> {
            seen.add(got.getMessageGroup().get() + body(got));
            return !body(got).equals("2");
        });
        for (int step = 0; step < 5; step++) {
            producer.send(message("Steps", "" + step).setMessageGroup("a").build());
        }
        return take(seen, 6);
    }

    private static void receiveInto(Set<String> received, SimpleConsumer consumer) {
        while (true) {
            try {
                for (MessageView got : consumer.receive(32, Duration.ofSeconds(2))) {
                    received.add(body(got));
                    consumer.ack(got);
                }
            } catch (ClientException | RuntimeException e) {
                System.out.println("receive failed: " + e);
                LockSupport.parkNanos(Duration.ofMillis(20).toNanos());
            }
        }
    }

    /**
     * Returns the acknowledged bodies, once a simple consumer has had all and a push consumer the
     * last. What was on its way to the latter at the kill stays hidden for up to a minute.
     */
    private static Collection<?> failover() throws Exception {
        Set<String> received = ConcurrentHashMap.newKeySet();
        Set<String> pushed = ConcurrentHashMap.newKeySet();
        SimpleConsumer consumer = simpleConsumer("Stream", ALL);
        new Thread(() -> receiveInto(received, consumer)).start();
        pushConsumer("Stream", got -> {
            pushed.add(body(got));
            return true;
        });
        List<String> acknowledged = new ArrayList<>();
        int afterKill = 0;
        for (int number = 0; afterKill < 20; number++) {
            boolean isKilled = System.in.available() > 0;
            try {
                producer.send(message("Stream", "" + number).build());
                acknowledged.add("" + number);
                afterKill += isKilled ? 1 : 0;
            } catch (ClientException | RuntimeException e) {
                System.out.println("send failed: " + e);
            }
            if (!received.isEmpty() && !pushed.isEmpty() && number % 10 == 0) {
                report("flowing", List.of(number));
            }
            Thread.sleep(20);
        }
        String last = acknowledged.get(acknowledged.size() - 1);
        while (!received.containsAll(acknowledged) || !pushed.contains(last)) {
            Thread.sleep(20);
        }
        return acknowledged;
    }
}
