"""Settings that every test shares."""

from hypothesis import HealthCheck, settings

settings.register_profile(
    "gramian",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("gramian")
