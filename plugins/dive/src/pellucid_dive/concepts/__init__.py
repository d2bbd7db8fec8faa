"""Groups what a network's layer does, place by place, into concepts."""
