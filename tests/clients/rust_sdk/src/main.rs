//! Sends and receives with the gRPC SDK, and prints what it saw as "@name: words".
//! Arguments: endpoint, access key, secret key.

use std::collections::HashMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rocketmq::conf::{ClientOption, ProducerOption, SimpleConsumerOption};
use rocketmq::error::ClientError;
use rocketmq::model::common::{FilterExpression, FilterType};
use rocketmq::model::message::{MessageBuilder, MessageView};
use rocketmq::model::transaction::{Transaction, TransactionResolution};
use rocketmq::{Producer, SimpleConsumer};

fn client_option() -> ClientOption {
    let args: Vec<String> = std::env::args().collect();
    let mut option = ClientOption::default();
    option.set_access_url(&args[1]);
    option.set_enable_tls(false);
    option.set_access_key(&args[2]);
    option.set_secret_key(&args[3]);
    // A busy machine can outlast the default of 3 s.
    option.set_timeout(Duration::from_secs(30));
    option
}

fn now_s() -> i64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.expect("a time after 1970").as_secs() as i64
}

fn text(message: &MessageView) -> String {
    String::from_utf8_lossy(message.body()).into_owned()
}

async fn next(consumer: &SimpleConsumer, topic: &str) -> Result<MessageView, ClientError> {
    let all = FilterExpression::new(FilterType::Tag, "*");
    loop {
        let hidden = Duration::from_secs(300);
        if let Some(got) = consumer.receive_with(topic, &all, 1, hidden).await?.pop() {
            consumer.ack(&got).await?;
            return Ok(got);
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), ClientError> {
    let topics = vec!["Orders", "Steps", "Reminders", "Payments"];
    let mut option = ProducerOption::default();
    option.set_topics(topics.clone());
    let checker = Box::new(|_, _| TransactionResolution::COMMIT);
    let mut producer = Producer::new_transaction_producer(option, client_option(), checker)?;
    producer.start().await?;
    let mut option = SimpleConsumerOption::default();
    option.set_topics(topics);
    option.set_consumer_group("billing");
    let mut consumer = SimpleConsumer::new(option, client_option())?;
    consumer.start().await?;

    println!("@compressed: {}", text(&next(&consumer, "Orders").await?));

    let message = MessageBuilder::builder()
        .set_topic("Orders")
        .set_body("first".into())
        .set_tag("paid")
        .set_keys(vec!["order-1"])
        .set_properties(HashMap::from([("city", "Zürich")]));
    let receipt = producer.send(message.build()?).await?;
    let got = next(&consumer, "Orders").await?;
    let has_same_id = got.message_id() == receipt.message_id();
    let (tag, keys, city) = (got.tag(), got.keys(), &got.properties()["city"]);
    println!(
        "@normal: {} {tag:?} {keys:?} {city} {has_same_id}",
        text(&got)
    );

    let mut steps = Vec::new();
    for step in ["0", "1", "2"] {
        let message = MessageBuilder::fifo_message_builder("Steps", step.into(), "a");
        producer.send(message.build()?).await?;
    }
    while steps.len() < 3 {
        steps.push(text(&next(&consumer, "Steps").await?));
    }
    println!("@fifo: {}", steps.join(" "));

    let due = now_s() + 2;
    let message = MessageBuilder::delay_message_builder("Reminders", "late".into(), due);
    producer.send(message.build()?).await?;
    let got = next(&consumer, "Reminders").await?;
    println!("@delay: {} {}", text(&got), now_s() >= due);

    let half = |body: &str| MessageBuilder::transaction_message_builder("Payments", body.into());
    let undone = producer.send_transaction_message(half("undone").build()?);
    undone.await?.rollback().await?;
    let done = producer.send_transaction_message(half("done").build()?);
    done.await?.commit().await?;
    println!(
        "@transaction: {}",
        text(&next(&consumer, "Payments").await?)
    );
    let _orphan = producer
        .send_transaction_message(half("orphan").build()?)
        .await?;
    println!("@orphan: {}", text(&next(&consumer, "Payments").await?));
    Ok(())
}
