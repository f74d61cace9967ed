"""Policies decide as on Apache's broker, and mqadmin copies them from there."""

import json
import random

import pytest
from harness import Cluster, Response
from harness.access import ADMIN, CREATE_ACL, ROOT, create_account, entry, secured_settings
from harness.drivers import JAVA_5
from harness.mqadmin import Mqadmin

pytestmark = [pytest.mark.jvm, pytest.mark.long]
PROVIDER = "org.apache.rocketmq.auth.{0}.provider.Local{1}MetadataProvider"
TOPICS = ("a", "ab", "abc", "b")
RESOURCES = ("*", "Topic:*", "Topic:a*", "Topic:ab*", "Topic:a", "Topic:abc", "Group:*", "Group:g")
SOURCES = ("127.0.0.1", "127.0.0.9")


def random_policy(chance, policy_type):
    entries = [
        entry(
            resource,
            chance.choice(["Pub", "Sub", "Pub,Sub", "All", "Get"]),
            chance.choice(["Allow", "Allow", "Deny"]),
            chance.choice([[], [], ["127.0.0.8/29"], ["127.0.0.1"]]),
        )
        for resource in chance.sample(RESOURCES, chance.randint(1, 5))
    ]
    return {"policyType": policy_type, "entries": entries}


def verdicts(broker, account):
    found = {}
    for source in SOURCES:
        with broker.connect(account, source=source) as client:
            for topic in TOPICS:
                answers = client.try_send(topic, "x"), client.try_pull(topic, group="g")
                found[source, topic] = [a.code != Response.NO_PERMISSION for a in answers]
    return found


def test_copied_policies_decide_as_they_did_on_apaches_broker(cluster, tmp_path):
    with Cluster(tmp_path / "open") as other:
        other.node()
        tool = Mqadmin(other, JAVA_5)
        # Both read the same lines.
        settings = secured_settings() | {
            f"{kind}MetadataProvider": PROVIDER.format(kind, kind.title())
            for kind in ("authentication", "authorization")
        }
        cluster.defaults |= settings
        ours = cluster.node()
        apache = cluster.apache_broker(namesrvAddr=other.namesrv, brokerName="apache", **settings)
        admin = apache.connect(ADMIN)
        for topic in TOPICS:
            admin.create_topic(topic, 1)
            ours.client.create_topic(topic, 1)

        chance, policies = random.Random(1), {}
        for number in range(60):
            account = create_account(admin, f"user{number}")
            kinds = ["Custom", "Default"][: chance.randint(1, 2)]
            policies[account] = [random_policy(chance, kind) for kind in kinds]
            subject = {"subject": f"User:{account[0]}"}
            admin.call(CREATE_ACL, subject, subject | {"policies": policies[account]}).ok()
        with tool.signed_in(cluster, ROOT):
            for command in "copyUser", "copyAcl":
                tool.mqadmin(f"{command} -f {apache.address} -t {ours.address}")

        seen = []
        for account, policy in policies.items():
            expected = verdicts(apache, account)
            assert verdicts(ours, account) == expected, json.dumps(policy)
            seen += [allowed for pair in expected.values() for allowed in pair]
        assert 0.1 < sum(seen) / len(seen) < 0.9
