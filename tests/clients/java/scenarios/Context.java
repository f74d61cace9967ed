package scenarios;

import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.exception.RemotingTimeoutException;

/** One run of a scenario: its arguments, its events, and the clients to shut down after it. */
public final class Context implements AutoCloseable {
    private static final int WARM_UP_TRIES = 10;
    private static final Map<String, Context> RUNS = new ConcurrentHashMap<>();
    /** Taken early, as Mqadmin replaces System.out. */
    private static final PrintStream EVENTS = System.out;

    public final JSONObject args;
    private final String id;
    private final CountDownLatch stopped = new CountDownLatch(1);
    private final Deque<Runnable> cleanups = new ArrayDeque<>();

    public Context(JSONObject args) {
        this.args = args;
        this.id = args.getString("run");
        RUNS.put(id, this);
    }

    public static void stop(String id) {
        RUNS.get(id).stopped.countDown();
    }

    public String text(String name, String fallback) {
        return args.containsKey(name) ? args.getString(name) : fallback;
    }

    public int number(String name, int fallback) {
        return args.containsKey(name) ? args.getIntValue(name) : fallback;
    }

    public String topic() {
        return args.getString("topic");
    }

    /** The argument "messages": objects with a body, and perhaps tags, keys and properties. */
    public List<Message> messages() {
        List<Message> messages = new ArrayList<>();
        for (Object item : args.getJSONArray("messages")) {
            JSONObject given = (JSONObject) item;
            byte[] body = given.getString("body").getBytes(StandardCharsets.UTF_8);
            Message message =
                new Message(topic(), given.getString("tags"), given.getString("keys"), body);
            if (given.containsKey("properties")) {
                given.getJSONObject("properties").forEach(
                    (name, value) -> MessageAccessor.putProperty(message, name, value.toString()));
            }
            messages.add(message);
        }
        return messages;
    }

    /** Gives a client the nameserver, and a client id and connections of its own. */
    public <T extends ClientConfig> T configure(T client) {
        client.setNamesrvAddr(args.getString("namesrv"));
        client.setClientIP("127.0.0.1");
        client.setMqClientApiTimeout(20_000); // A first TLS handshake is slow on a busy machine.
        client.setInstanceName(ProcessHandle.current().pid() + "-" + id + "-" + cleanups.size());
        client.setPollNameServerInterval(number("pollMs", client.getPollNameServerInterval()));
        client.setHeartbeatBrokerInterval(
            number("heartbeatMs", client.getHeartbeatBrokerInterval()));
        client.setMqClientApiTimeout(number("apiTimeoutMs", client.getMqClientApiTimeout()));
        if (args.containsKey("signEveryClient")) {
            // A client takes the connections, and with them the signer, that its id already has.
            MQClientManager.getInstance().getOrCreateMQClientInstance(client, signer());
        }
        return client;
    }

    /** Signs with the arguments "accessKey" and "secretKey". Null without them. */
    public RPCHook signer() {
        if (!args.containsKey("accessKey")) {
            return null;
        }
        return new AclClientRPCHook(new SessionCredentials(
            args.getString("accessKey"), args.getString("secretKey"), text("token", null)));
    }

    /** A started producer. */
    public DefaultMQProducer producer() throws Exception {
        DefaultMQProducer producer = configure(new DefaultMQProducer("producer_" + id, signer()));
        producer.setSendMsgTimeout(number("timeoutMs", 20_000));
        launch(producer);
        return producer;
    }

    /**
     * Starts it, and waits for a nameserver's answer. A cold JVM can take seconds over its first
     * call, and a producer that gives up on the route then guesses the topic's queues.
     */
    public void launch(DefaultMQProducer producer) throws MQClientException {
        producer.start();
        onClose(producer::shutdown);
        for (int tries = 0; tries < WARM_UP_TRIES; tries++) {
            try {
                producer.fetchPublishMessageQueues(text("topic", "TBW102"));
                return;
            } catch (MQClientException error) {
                if (!(error.getCause() instanceof RemotingTimeoutException)) {
                    return;
                }
            }
        }
    }

    /** A consumer of the argument "group", to be subscribed and passed to consumeUntilStopped. */
    public DefaultMQPushConsumer pushConsumer() {
        DefaultMQPushConsumer consumer = configure(new DefaultMQPushConsumer(
            args.getString("group"), signer(), new AllocateMessageQueueAveragely()));
        consumer.setConsumeFromWhere(
            ConsumeFromWhere.valueOf(text("start", "CONSUME_FROM_FIRST_OFFSET")));
        consumer.setConsumeTimestamp(text("startTime", consumer.getConsumeTimestamp()));
        consumer.setConsumeThreadMin(2);
        consumer.setAwaitTerminationMillisWhenShutdown(5000);
        return consumer;
    }

    public void start(DefaultMQPushConsumer consumer) throws Exception {
        consumer.start();
        onClose(consumer::shutdown);
    }

    public void consumeUntilStopped(DefaultMQPushConsumer consumer) throws Exception {
        start(consumer);
        emit("started");
        awaitStop();
    }

    public void onClose(Runnable cleanup) {
        cleanups.push(cleanup);
    }

    public void awaitStop() throws InterruptedException {
        stopped.await();
    }

    public boolean isStopped() {
        return stopped.getCount() == 0;
    }

    /** Reports an event, with pairs of a name and a value. Any thread may call it. */
    public void emit(String event, Object... pairs) {
        JSONObject line = new JSONObject();
        line.put("run", id);
        line.put("event", event);
        line.put("timeMs", System.currentTimeMillis());
        for (int i = 0; i < pairs.length; i += 2) {
            line.put((String) pairs[i], pairs[i + 1]);
        }
        EVENTS.println("@" + JSON.toJSONString(line));
    }

    /** Reports one thing that the application saw, for comparing brokers. */
    public void observe(Object value) {
        emit("observed", "value", value);
    }

    public void emitSent(SendResult result) {
        emit("sent", "status", result.getSendStatus().name(), "id", result.getMsgId(),
            "queue", result.getMessageQueue().getQueueId(), "offset", result.getQueueOffset(),
            "offsetId", result.getOffsetMsgId());
    }

    public void emitMessage(String event, MessageExt message) {
        emit(event, "body", new String(message.getBody(), StandardCharsets.UTF_8),
            "topic", message.getTopic(), "id", message.getMsgId(), "queue", message.getQueueId(),
            "offset", message.getQueueOffset(), "reconsumeTimes", message.getReconsumeTimes(),
            "properties", message.getProperties());
    }

    @Override
    public void close() {
        cleanups.forEach(Runnable::run);
    }
}
