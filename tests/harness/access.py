"""Accounts, and the settings that turn access control on."""

ADMIN = ("operator", "admin-s3cret")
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
