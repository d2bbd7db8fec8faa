import torch

from pellucid_dive.images.steady_batches import in_steady_batches


def test_batches_of_any_size_reach_the_network_in_few_sizes_and_keep_their_gradients():
    sizes = set()

    def squared(batch):
        sizes.add(len(batch))
        return batch**2

    for count in range(1, 300):
        batch = torch.arange(float(count), requires_grad=True)
        answers = in_steady_batches(squared, batch)
        assert torch.equal(answers, batch**2)
        assert torch.equal(torch.autograd.grad(answers.sum(), batch)[0], 2 * batch)
    assert len(sizes) == 15
