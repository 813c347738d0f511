"""``infer``, ``influence``, ``wald`` and ``anova``, for every kind of fit that has them."""
