"""Checks that need JAX set up before its first use, so test_devices.py runs them as processes."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from support import problem, product_precisions, some_weights

import gramian as gm
from gramian._core.sharding import mesh_of, over_lanes


def assert_moments(m, X, y, w, tolerance):
    centred = X - np.average(X, 0, w)
    for got, expected in ((m.xx, centred.T * w @ centred), (m.xy, centred.T * w @ y)):
        np.testing.assert_allclose(got, expected, atol=tolerance * np.abs(expected).max())
    assert m.count == np.count_nonzero(w)


def host_rows():
    for n in (2, 1201):
        (X, y), w = problem(n=n), some_weights(n=n) + (np.arange(n) < 2)
        assert_moments(gm.moments(X, y, weights=w, devices=3), X, y, w, 1e-13)
    factor = gm.qr_factor(iter([(X, y, w)] * 50), devices=jax.devices()[1:])
    assert_moments(gm.moments(factor), *(np.concatenate([a] * 50) for a in (X, y, w)), 1e-12)


def jax_rows():
    (X, y), w = problem(n=61), some_weights(n=61)
    arrays = jnp.asarray(X), jnp.asarray(y)

    def moments(X, y, devices=3):
        return gm.moments(X, y, weights=w, devices=devices)

    m = moments(*arrays)
    assert len(m.xx.sharding.device_set) == 3
    assert_moments(m, X, y, w, 1e-5)
    assert product_precisions(moments, *arrays) == {"HIGHEST"}
    slope = jax.jit(jax.grad(lambda y: moments(arrays[0], y).xy[0]))(arrays[1])
    np.testing.assert_allclose(slope, w * (X - np.average(X, 0, w))[:, 0], atol=1e-4)


def global_rows():
    """Each process holds only its own rows, on a mesh with an explicit axis."""
    (X, y), w = problem(), some_weights()
    sharding = NamedSharding(jax.make_mesh((jax.device_count(),), ("rows",)), PartitionSpec("rows"))
    own = (np.split(a, jax.process_count())[jax.process_index()] for a in (X, y, w))
    arrays = [jax.make_array_from_process_local_data(sharding, np.float32(a)) for a in own]
    for devices in (None, jax.devices()):
        m = gm.moments(*arrays[:2], weights=arrays[2], devices=devices)
        assert m.xx.is_fully_replicated
        assert_moments(m, X, y, w, 1e-5)
    assert_moments(gm.moments(*arrays[:2]), X, y, np.ones(len(y)), 1e-5)


def lanes():
    def halvings(lanes, floor):
        one = lambda x: jax.lax.while_loop(lambda x: x > floor, lambda x: x / 2, x)  # noqa: E731
        return {"end": jax.vmap(one)(lanes["start"])}

    run = jax.jit(lambda start: over_lanes(halvings, mesh_of(3), {"start": start}, 1.0))
    np.testing.assert_array_equal(run(jnp.arange(1.0, 6))["end"], [1, 1, 0.75, 1, 0.625])


if __name__ == "__main__":
    if sys.argv[1:]:
        address, process = sys.argv[1:]
        jax.config.update("jax_num_cpu_devices", 2)
        jax.distributed.initialize(
            address,
            2,
            int(process),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
        checks = [global_rows]
    else:
        jax.config.update("jax_num_cpu_devices", 4)
        checks = [host_rows, jax_rows, global_rows, lanes]
    for check in checks:
        check()
    print(f"passed on {jax.device_count()} devices of {jax.process_count()} processes")
