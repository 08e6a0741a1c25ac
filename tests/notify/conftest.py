import pytest

from tests.notify.platforms import DingTalk, Feishu, Slack


@pytest.fixture(autouse=True)
def quick_retries(settings):
    settings.REACH_DELIVERY_RETRY_S = [0.02, 0.02]


@pytest.fixture(params=[Slack, Feishu, DingTalk], ids=lambda platform: platform.type)
def platform(request, upstream, settings):
    stand_in = request.param(upstream, settings)
    yield stand_in
    assert not stand_in.refused
