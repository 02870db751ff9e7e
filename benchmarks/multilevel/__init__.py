"""Studies of multilevel models by maximum likelihood. Those with peers need R."""
