"""Estimand: maximum-likelihood, MAP and Bayesian estimates over HTTP."""
