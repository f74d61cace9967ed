"""How S3 is reached: credentials, paging, errors and retries. Every server is played on loopback,
and `gantry restore` lists a bucket that has no group."""

import ssl
import urllib.parse

import pytest
from harness.s3 import ACCESS_KEY, SECRET_KEY, PlayedServer, s3_error
from harness.tls import Authority

EMPTY = 200, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
LISTED = "has no restore point"
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
TEMPORARY = '{"AccessKeyId": "TEMP", "SecretAccessKey": "s3cret", "Token": "t0ken", '
TEMPORARY += '"Expiration": "2100-01-01T00:00:00Z"}'


def complaint(cluster, server, url="s3://history/a/b", **env):
    done = cluster.cli("restore", url, "--into", "new", env=server.client_env | env, check=False)
    assert done.returncode != 0 and not list(cluster.folder.glob("new*"))
    assert "s3cret" not in done.stderr and "t0ken" not in done.stderr
    return done.stderr


def identity(asked):
    """The access key, region and token of a request."""
    scope = asked.headers["authorization"].split("Credential=")[1].split("/")
    return scope[0], scope[2], asked.headers.get("x-amz-security-token")


def in_turn(*answers):
    remaining = iter(answers)
    return lambda _: next(remaining)


def test_a_listing_goes_on_past_short_and_empty_pages(cluster):
    def page(token, folder=""):
        more = f"<NextContinuationToken>{token}</NextContinuationToken>"
        entry = f"<CommonPrefixes><Prefix>a/b/{folder}/</Prefix></CommonPrefixes>" if folder else ""
        body = f"<IsTruncated>{str(bool(token)).lower()}</IsTruncated>{more}{entry}"
        return 200, f"<ListBucketResult>{body}</ListBucketResult>"

    folder = "broker-a-0123456789abcdef"
    with PlayedServer(in_turn(page("1/+= &amp;", "other"), page(2), page("", folder), EMPTY)) as s3:
        assert LISTED in complaint(cluster, s3)
    assert [a.query.get("continuation-token") for a in s3.asked] == [None, "1/+= &", "2", None]
    assert s3.asked[-1].query["prefix"] == f"a/b/{folder}/points/"
    with PlayedServer(lambda _: page("same")) as s3:
        assert "names no next page" in complaint(cluster, s3)


@pytest.mark.parametrize(
    "fault",
    [
        s3_error(503, "SlowDown"),
        s3_error(500, "InternalError"),
        s3_error(400, "RequestTimeout"),
        s3_error(200, "InternalError"),
        (200, "<ListBucketResult><IsTrunc"),
        (502, "<html>Bad gateway"),
        None,
    ],
)
def test_what_may_pass_is_tried_again(cluster, fault):
    with PlayedServer(in_turn(fault, EMPTY)) as s3:
        assert LISTED in complaint(cluster, s3)
    with PlayedServer(lambda _: fault) as s3:
        assert LISTED not in complaint(cluster, s3, AWS_MAX_ATTEMPTS=1)
    assert len(s3.asked) == 1


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (s3_error(403, "AccessDenied"), "HTTP 403 AccessDenied: No."),
        (s3_error(404, "NoSuchBucket"), "NoSuchBucket"),
        (s3_error(400, "InvalidToken", "<Token-0>t0ken</Token-0>"), "InvalidToken"),
        (s3_error(403, "RequestTimeTooSkewed"), "set this machine's clock"),
        (s3_error(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-1"}), "AWS_REGION=eu-1"),
    ],
)
def test_a_refusal_is_named_and_not_repeated(cluster, refusal, cause):
    with PlayedServer(lambda _: refusal) as s3:
        assert cause in complaint(cluster, s3, AWS_SESSION_TOKEN="t0ken")
    assert [identity(asked) for asked in s3.asked] == [(ACCESS_KEY, "us-east-1", "t0ken")]


def test_a_profile_gives_keys_region_and_endpoint_and_variables_outrank_it(cluster):
    config, keys = cluster.folder / "config", cluster.folder / "credentials"
    keys.write_bytes(
        b"\xef\xbb\xbf[default]\r\naws_access_key_id=WRONG\r\n[mq] # ours\r\n"
        b'AWS_ACCESS_KEY_ID = MINE \r\naws_secret_access_key="s3cret"\r\naws_session_token=t0ken'
    )
    env = {"AWS_CONFIG_FILE": config, "AWS_SHARED_CREDENTIALS_FILE": keys, "AWS_PROFILE": "mq"}
    with PlayedServer(lambda _: EMPTY) as s3:
        config.write_text(f"[profile mq]\nregion = eu-1\nendpoint_url = http://{s3.address}/\n")
        assert LISTED in complaint(cluster, s3, **env | NO_KEYS, AWS_ENDPOINT_URL="")
        assert LISTED in complaint(cluster, s3, **env, AWS_REGION="eu-2")
        assert "no such profile" in complaint(cluster, s3, **env | {"AWS_PROFILE": "typo"})
        config.write_text("[profile mq]\nrole_arn = arn:aws:iam::1:role/r\n")
        assert "role_arn is not supported" in complaint(cluster, s3, **env | NO_KEYS)
        keys.write_text(f"[mq]\n{SECRET_KEY}\n")
        assert "line 2 is not KEY = VALUE" in complaint(cluster, s3, **env | NO_KEYS)
        assert "set AWS_ACCESS_KEY_ID" in complaint(cluster, s3, **NO_KEYS)
        assert "secret key is missing" in complaint(cluster, s3, AWS_SECRET_ACCESS_KEY="")
    wanted = [("MINE", "eu-1", "t0ken"), (ACCESS_KEY, "eu-2", None)]
    assert [identity(asked) for asked in s3.asked] == wanted


def test_a_web_identity_is_exchanged_for_temporary_credentials(cluster):
    keys = "<AccessKeyId>TEMP</AccessKeyId><SecretAccessKey>s3cret</SecretAccessKey>"
    answer = f"<Credentials>{keys}<SessionToken>t0ken</SessionToken></Credentials>"
    for element in ("AssumeRoleWithWebIdentityResult", "AssumeRoleWithWebIdentityResponse"):
        answer = f"<{element}>{answer}</{element}>"
    refusal = (
        400,
        "<ErrorResponse><Error><Code>ExpiredTokenException</Code></Error></ErrorResponse>",
    )
    (cluster.folder / "token").write_text("a.t0ken+\n")
    env = NO_KEYS | {
        "AWS_WEB_IDENTITY_TOKEN_FILE": "token",
        "AWS_ROLE_ARN": "arn:aws:iam::1:role/r",
    }
    with PlayedServer(lambda _: EMPTY) as s3, PlayedServer(in_turn((200, answer), refusal)) as sts:
        env["AWS_ENDPOINT_URL_STS"] = f"http://{sts.address}"
        assert LISTED in complaint(cluster, s3, **env)
        assert "web identity: HTTP 400 ExpiredTokenException" in complaint(cluster, s3, **env)
    form = dict(urllib.parse.parse_qsl(sts.asked[0].body.decode()))
    assert (form["RoleArn"], form["WebIdentityToken"]) == (env["AWS_ROLE_ARN"], "a.t0ken+")
    assert [identity(asked) for asked in s3.asked] == [("TEMP", "us-east-1", "t0ken")]


def test_a_containers_agent_and_an_instances_role_give_temporary_credentials(cluster):
    roles = "/latest/meta-data/iam/security-credentials/"

    def answer(asked):
        if (asked.method, asked.path) == ("PUT", "/latest/api/token"):
            return 200, "session"
        if asked.headers.get("x-aws-ec2-metadata-token") == "session":
            return 200, {roles: "mq\n", f"{roles}mq": TEMPORARY}[asked.path]
        return (200, TEMPORARY) if asked.headers.get("authorization") == "pod" else (401, "")

    (cluster.folder / "token").write_text("pod")
    with PlayedServer(lambda _: EMPTY) as s3, PlayedServer(answer) as agent:
        instance = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{agent.address}"}
        assert LISTED in complaint(cluster, s3, **NO_KEYS, **instance, AWS_EC2_METADATA_DISABLED="")
        container = NO_KEYS | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"http://{agent.address}/keys"}
        assert "container's agent: HTTP 401" in complaint(cluster, s3, **container)
        container["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = "token"
        assert LISTED in complaint(cluster, s3, **container)
        container["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"http://name@{agent.address}/keys"
        assert "must use HTTPS" in complaint(cluster, s3, **container)
    assert [identity(asked) for asked in s3.asked] == [("TEMP", "us-east-1", "t0ken")] * 2


def test_a_servers_certificate_is_checked(cluster):
    authority = Authority(cluster.folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(authority.member.certificate, authority.member.key)
    with PlayedServer(lambda _: EMPTY, tls) as s3:
        env = {"AWS_ENDPOINT_URL_S3": f"https://{s3.address}", "AWS_MAX_ATTEMPTS": 1}
        assert "certificate" in complaint(cluster, s3, **env)
        assert LISTED in complaint(cluster, s3, **env, AWS_CA_BUNDLE=authority.certificate)
    assert len(s3.asked) == 1


def test_a_wrong_url_or_endpoint_is_named_before_anything_is_sent(cluster):
    with PlayedServer(lambda _: EMPTY) as s3:
        assert "a bucket's name" in complaint(cluster, s3, "s3://My_Bucket/a")
        assert "a prefix has" in complaint(cluster, s3, "s3://history/a/../b")
        for endpoint in (s3.address, f"http://me:s3cret@{s3.address}"):
            assert "must be like https://" in complaint(cluster, s3, AWS_ENDPOINT_URL=endpoint)
    assert not s3.asked
