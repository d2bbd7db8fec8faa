"""What the tests of several folders share: helpers, small models, and answers by brute force."""
