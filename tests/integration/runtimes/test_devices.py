from pathlib import Path

import pytest

from support.helpers import pytest_apart

pytestmark = pytest.mark.slow


def test_every_method_on_a_pretend_device():
    pytest_apart(Path(__file__).with_name("on_a_device.py"))


def test_keras_on_the_torch_back_end():
    pytest_apart(Path(__file__).with_name("keras_on_torch.py"), KERAS_BACKEND="torch")
