"""What an agent sees of an upstream's reply: decoded, checked, trimmed to a budget, and pageable."""

from gateway.replies.decoding import BadReply
from gateway.replies.images import split_images
from gateway.replies.presenting import present, present_error, read_more, stored_reply
from gateway.replies.selecting import check_select
from gateway.replies.shaping import Presented, shape
from gateway.replies.tokens import count_tokens

__all__ = [
    "BadReply",
    "Presented",
    "check_select",
    "count_tokens",
    "present",
    "present_error",
    "read_more",
    "shape",
    "split_images",
    "stored_reply",
]
