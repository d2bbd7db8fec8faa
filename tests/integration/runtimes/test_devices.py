from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose

from support.helpers import pytest_apart
from support.network_methods import USES, network, numbers

pytestmark = pytest.mark.slow


def test_every_method_on_a_pretend_device():
    pytest_apart(Path(__file__).with_name("on_a_device.py"))


def test_keras_on_the_torch_back_end():
    pytest_apart(Path(__file__).with_name("keras_on_torch.py"), KERAS_BACKEND="torch")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("use", USES)
def test_each_method_gives_on_a_gpu_what_it_gives_on_the_host(use):
    assert_allclose(numbers(use, network(use).cuda()), numbers(use, network(use)), rtol=1e-3, atol=1e-4)
