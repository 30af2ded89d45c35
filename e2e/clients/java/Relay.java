import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.MessageProperties;
import java.util.Scanner;
import java.util.concurrent.CompletableFuture;

/**
 * Sends each line of its input through a queue with RabbitMQ's Java client, and prints what comes out.
 *
 * <p>Usage: java Relay.java QUEUE PUBLISHER_URL CONSUMER_URL
 */
public class Relay {
  private static final String END = "end";

  public static void main(String[] args) throws Exception {
    try (Connection publisher = connect(args[1]);
        Connection consumer = connect(args[2])) {
      CompletableFuture<Void> consumed = consume(consumer.createChannel(), args[0]);
      publish(publisher.createChannel(), args[0]);
      consumed.get();
    }
  }

  private static Connection connect(String url) throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    factory.setUri(url);
    return factory.newConnection();
  }

  private static void publish(Channel channel, String queue) throws Exception {
    channel.queueDeclare(queue, true, false, false, null);
    channel.confirmSelect();
    BasicProperties persistent = MessageProperties.PERSISTENT_TEXT_PLAIN;
    for (Scanner lines = new Scanner(System.in, UTF_8); lines.hasNextLine(); ) {
      channel.basicPublish("", queue, persistent, lines.nextLine().getBytes(UTF_8));
    }
    channel.basicPublish("", queue, persistent.builder().type(END).build(), new byte[0]);
    channel.waitForConfirmsOrDie();
  }

  private static CompletableFuture<Void> consume(Channel channel, String queue) throws Exception {
    CompletableFuture<Void> consumed = new CompletableFuture<>();
    channel.queueDeclare(queue, true, false, false, null);
    channel.basicQos(20);
    channel.basicConsume(
        queue,
        (tag, delivery) -> {
          boolean last = END.equals(delivery.getProperties().getType());
          if (!last) {
            System.out.println(new String(delivery.getBody(), UTF_8));
          }
          channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
          if (last) {
            consumed.complete(null);
          }
        },
        tag -> consumed.completeExceptionally(new IllegalStateException("the broker cancelled the consumer")));
    return consumed;
  }
}
