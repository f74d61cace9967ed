"""Accounts, and the settings that turn access control on."""

import json

ADMIN = ("operator", "admin-s3cret")
ROOT = ("root", "root-s3cret")  # The first admin of secured_settings().
SHOP = ("shop", "shop-s3cret")  # Sends to Orders, and consumes it in the group billing.
GUEST = ("guest", "guest-s3cret")  # Has an account and nothing more.

RULES = f"""\
accounts:
  - accessKey: {ADMIN[0]}
    secretKey: {ADMIN[1]}
    admin: true
  - accessKey: {SHOP[0]}
    secretKey: {SHOP[1]}
    topicPerms: [Orders=PUB|SUB]
    groupPerms: [billing=SUB]
  - accessKey: {GUEST[0]}
    secretKey: {GUEST[1]}
"""


def keys(account):
    """An account as a server's settings, or as a driver's arguments."""
    return {"accessKey": account[0], "secretKey": account[1]}


def environment(account):
    """An account as the environment of a `gantry` command."""
    return {"GANTRY_ACCESS_KEY": account[0], "GANTRY_SECRET_KEY": account[1]}


def acl_settings(folder, rules=RULES):
    """For nodes and nameservers alike. The harness's own connections then sign as ADMIN."""
    path = folder / "plain_acl.yml"
    path.write_text(rules)
    return {"aclEnable": True, "aclFile": path, **keys(ADMIN)}


CREATE_USER, UPDATE_USER, DELETE_USER, GET_USER, LIST_USERS = range(3001, 3006)
CREATE_ACL, UPDATE_ACL, DELETE_ACL, GET_ACL, LIST_ACLS = range(3006, 3011)


def secured_settings():
    """As in a secured Apache 5.x file, with no account file. ADMIN is the servers' own account."""
    return {
        "authenticationEnabled": True,
        "authorizationEnabled": True,
        "initAuthenticationUser": json.dumps({"username": ROOT[0], "password": ROOT[1]}),
        "innerClientAuthenticationCredentials": json.dumps(keys(ADMIN)),
    }


def entry(resource, actions, decision="Allow", sources=()):
    """One entry of a policy."""
    fields = {"resource": resource, "actions": actions.split(",")}
    return fields | {"sourceIps": list(sources), "decision": decision}


def put_rights(client, name, *entries, code=CREATE_ACL):
    """Returns the answer."""
    body = {"subject": f"User:{name}", "policies": [{"entries": entries}]}
    return client.call(code, {"subject": f"User:{name}"}, body)


def create_account(client, name, *entries, **user):
    """Makes a managed account with these rights, and returns it."""
    account = (name, f"{name}-s3cret")
    client.call(CREATE_USER, {"username": name}, {"password": account[1], **user}).ok()
    if entries:
        put_rights(client, name, *entries).ok()
    return account


def audit(cluster, *words):
    """The entries that `gantry audit` finds."""
    done = cluster.cli("audit", "--json", "--count", 100_000, *words, env=environment(ADMIN))
    return [json.loads(line) for line in done.stdout.splitlines()]
