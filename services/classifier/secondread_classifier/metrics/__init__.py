"""How well methods did on held-out cases, with intervals from a bootstrap over patients."""
