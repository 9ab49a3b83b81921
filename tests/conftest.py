import pytest

from tests.broker import Broker


@pytest.fixture(scope="session")
def broker():
    with Broker() as running:
        yield running
