"""Tests of the MQTT client against real brokers."""

import signal

from pydantic import SecretStr

from shared.mqtt import MqttClient
from tests.support.polling import wait_until


def make_echo_client(server, on_message):
    return MqttClient(
        server.workstation_config, client_id="test", subscriptions=["echo"], on_message=on_message
    )


def test_client_resubscribes_after_broker_restart_and_queues_nothing_offline(either_broker):
    received = []
    with make_echo_client(either_broker, lambda _, payload: received.append(payload)) as client:
        wait_until(lambda: client.is_connected)
        either_broker.stop()
        wait_until(lambda: not client.is_connected)
        assert not client.publish("echo", b"while down")
        either_broker.start()
        wait_until(lambda: client.publish("echo", b"back"))
        wait_until(lambda: received)
    assert received == [b"back"]


def test_replaced_subscriptions_apply_at_once_and_after_broker_restart(either_broker):
    received = []
    with make_echo_client(either_broker, lambda _, payload: received.append(payload)) as client:

        def assert_only_new_topic_is_received():
            received.clear()
            wait_until(lambda: client.publish("echo", b"old"))
            client.publish("new", b"new")
            assert wait_until(lambda: received) == [b"new"]

        wait_until(lambda: client.is_connected)
        client.replace_subscriptions(["new"])
        assert_only_new_topic_is_received()
        either_broker.stop()
        wait_until(lambda: not client.is_connected)
        either_broker.start()
        assert_only_new_topic_is_received()


def test_flush_waits_for_messages_that_broker_sent_earlier(either_broker):
    received = []
    with make_echo_client(either_broker, lambda _, payload: received.append(payload)) as client:
        wait_until(lambda: client.publish("echo", b"earlier"))
        client.wait_until_flushed(timeout_seconds=60)
        client.publish("other", b"")
        assert client.wait_until_flushed(timeout_seconds=60)
        assert received == [b"earlier"]


def test_discarding_unacknowledged_messages_frees_queue_and_loses_none(mosquitto):
    received = []
    with MqttClient(
        mosquitto.workstation_config,
        client_id="test",
        subscriptions=["echo"],
        on_message=lambda _, payload: received.append(int(payload)),
        max_queued_messages=30,
        max_in_flight_messages=0,
    ) as client:
        wait_until(lambda: client.is_connected)
        mosquitto.suspend_process()
        assert [client.publish("echo", str(index)) for index in range(31)] == [True] * 30 + [False]
        assert not client.wait_until_flushed(timeout_seconds=0.1)
        client.discard_unacknowledged()
        assert client.publish("echo", "30")
        mosquitto.process.send_signal(signal.SIGCONT)
        wait_until(lambda: len(received) == 31)
    assert received == list(range(31))


def test_client_continues_after_callback_exception(either_broker):
    received = []
    with make_echo_client(either_broker, lambda _, payload: received.append(int(payload))) as client:
        wait_until(lambda: client.publish("echo", b"no number"))
        client.publish("echo", b"7")
        wait_until(lambda: received)
    assert received == [7]


def test_client_retries_until_broker_starts(broker, caplog):
    broker.stop()
    with MqttClient(broker.workstation_config, client_id="test") as client:
        wait_until(lambda: "cannot be reached" in caplog.text)
        broker.start()
        wait_until(lambda: client.is_connected)


def test_authentication_failure_is_logged_without_password(broker, caplog):
    broker_config = broker.workstation_config.model_copy(update={"password": SecretStr("hunter2")})
    with MqttClient(broker_config, client_id="test") as client:
        wait_until(lambda: "refused" in caplog.text)
        assert not client.is_connected
    assert "hunter2" not in caplog.text


def test_publish_returns_false_when_queue_is_full(broker):
    publish_results = []

    def fill_queue():  # Runs on the network thread, so no acknowledgement can drain the queue concurrently.
        publish_results.extend([client.publish("echo", b"") for _ in range(5)])

    client = MqttClient(
        broker.workstation_config, client_id="test", on_ready=fill_queue, max_queued_messages=3
    )
    with client:
        wait_until(lambda: publish_results)
    assert publish_results == [True, True, True, False, False]


def test_client_discards_unacknowledged_messages_on_reconnection(mosquitto):
    """A resend would have a stale `sent_at`, which the workstation interprets as a clock offset."""
    received = []
    with make_echo_client(mosquitto, lambda _, payload: received.append(payload)) as client:
        wait_until(lambda: client.is_connected)
        mosquitto.suspend_process()
        assert client.publish("echo", b"stale")
        assert not client.is_flushed
        mosquitto.stop()
        wait_until(lambda: not client.is_connected)
        mosquitto.start()
        wait_until(lambda: client.publish("echo", b"fresh"))
        wait_until(lambda: b"fresh" in received and client.is_flushed)
    assert received == [b"fresh"]
