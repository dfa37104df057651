"""Methods that learn neural networks. Learning needs torch, and acting does not."""
