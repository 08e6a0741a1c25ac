"""Deliveries, sockets, chat and alerts."""

from reach_site.settings.environment import env

# The waits between a delivery's attempts. They add up to 22 hours, and jitter makes that about a day.
REACH_DELIVERY_RETRY_S = env.list(
    "REACH_DELIVERY_RETRY_S", cast=float, default=[2, 6, 20, 60, 180, 600, 1800, 5400, 14400, 28800, 28800]
)
REACH_DELIVERY_TIMEOUT_S = env.float("REACH_DELIVERY_TIMEOUT_S", 15)
# Long enough to outlast a weekend.
REACH_ENDPOINT_DISABLE_AFTER_S = env.float("REACH_ENDPOINT_DISABLE_AFTER_S", 3 * 86400)
# For each worker. Every delivery in flight holds a socket, and many systems allow a process 1,024.
REACH_DELIVERIES_IN_FLIGHT = env.int("REACH_DELIVERIES_IN_FLIGHT", 500)

REACH_SOCKET_ORIGINS = env.list("REACH_SOCKET_ORIGINS", default=[])

REACH_SLACK_API_URL = env.str("REACH_SLACK_API_URL", "https://slack.com/api").rstrip("/")
REACH_FEISHU_API_URL = env.str("REACH_FEISHU_API_URL", "https://open.feishu.cn").rstrip("/")
REACH_LARK_API_URL = env.str("REACH_LARK_API_URL", "https://open.larksuite.com").rstrip("/")
REACH_DINGTALK_API_URL = env.str("REACH_DINGTALK_API_URL", "https://api.dingtalk.com").rstrip("/")
REACH_DINGTALK_ROBOT_URL = env.str("REACH_DINGTALK_ROBOT_URL", "https://oapi.dingtalk.com").rstrip("/")

REACH_ALERT_FAILURES_PER_MINUTE = env.int("REACH_ALERT_FAILURES_PER_MINUTE", 100)
REACH_ALERT_ERROR_RATE_FACTOR = env.float("REACH_ALERT_ERROR_RATE_FACTOR", 3)
