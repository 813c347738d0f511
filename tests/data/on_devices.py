"""Checks that need JAX set up before its first use, so test_devices.py runs them as processes."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from support import problem, product_precisions, some_weights

import gramian as gm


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


def global_glm():
    X, y = problem(noise=8)
    rows = NamedSharding(jax.make_mesh((jax.device_count(),), ("rows",)), PartitionSpec("rows"))
    fit = gm.glm(*jax.device_put((X, y > 0), rows))
    np.testing.assert_allclose(fit.coef, gm.glm(X, y > 0).coef, atol=1e-5)


def explicit_axes_and_no_mesh():
    def loss(coef, batch, key):
        return jnp.mean((batch[0] @ coef - batch[1]) ** 2)

    def trained(*data):
        return gm.train(loss, jnp.zeros(4), data, [0.01, 0.1], 3, batch_size=8).loss

    X, y = map(jnp.float32, problem())
    rows = NamedSharding(jax.make_mesh((jax.device_count(),), ("rows",)), PartitionSpec("rows"))
    sharded = jax.device_put((X, y), rows)
    np.testing.assert_allclose(trained(*sharded), trained(X, y), 1e-5)
    np.testing.assert_allclose(jax.jit(gm.ols)(*sharded).coef, gm.ols(*problem()).coef, 1e-5)


def lanes():
    assert_lanes(*problem(), 3)


def more_lanes():
    X, y = problem()
    assert_lanes(X, y, 4, batch_size=8)
    assert_lanes([(X[:7], y[:7]), (X[7:], y[7:])], None, 3, batch_size=8, seed=[0, 1])
    assert_lanes(jnp.asarray(X), jnp.asarray(y), 3, 1e-4, batch_size=8)

    def loss(rates, devices):
        return gm.sweep(jnp.asarray(X), y, rates, 5, tol=0, devices=devices).loss.sum()

    rates = jnp.array([0.01, 0.1])
    assert "shard_map" in str(jax.make_jaxpr(loss, 1)(rates, 3))
    np.testing.assert_allclose(*(jax.grad(loss)(rates, devices) for devices in (3, None)), 1e-4)


def global_lanes():
    X, y = problem()
    assert_lanes(gm.moments(jnp.asarray(X), jnp.asarray(y)), None, jax.devices(), 1e-4)


def assert_lanes(X, y, devices, tolerance=1e-10, **options):
    """Five lanes, which end at different times, on a count of devices that does not divide them."""
    shared, alone = (
        gm.sweep(X, y, [0.01, 0.03, 0.1, 0.3, 9.0], 60, devices=given, **options)
        for given in (devices, None)
    )
    np.testing.assert_array_equal(shared.status, alone.status)
    assert np.all(shared.status[4] == gm.Status.DIVERGED)
    np.testing.assert_allclose(shared.history[:4], alone.history[:4], tolerance)
    np.testing.assert_allclose(shared.coef[:4], alone.coef[:4], atol=tolerance)


def ambient_mesh():
    (X, y), w = problem(), some_weights()
    for kind in (jax.sharding.AxisType.Explicit, jax.sharding.AxisType.Auto):
        with jax.set_mesh(jax.make_mesh((4,), ("rows",), (kind,))):
            arrays = jax.device_put([np.float32(a) for a in (X, y, w)], PartitionSpec("rows"))
            for moments in (gm.moments, jax.jit(gm.moments)):
                m = moments(*arrays[:2], weights=arrays[2])
                assert_moments(jax.tree.map(lambda a: a * 1, m), X, y, w, 1e-5)
            assert_moments(gm.moments(X, y, weights=w, devices=2), X, y, w, 1e-13)


def inside_shard_map():
    X, y = problem()
    mesh, rows = jax.make_mesh((4,), ("rows",)), PartitionSpec("rows")

    def local(X, y):
        return gm.lasso(X, y, 0.1).coef[None]

    arrays = jax.device_put((np.float32(X), np.float32(y)), NamedSharding(mesh, rows))
    found = jax.shard_map(local, mesh=mesh, in_specs=rows, out_specs=rows)(*arrays)
    np.testing.assert_allclose(
        found, np.vstack(list(map(local, *map(np.split, (X, y), (4, 4))))), atol=1e-4
    )


if __name__ == "__main__":
    checks, *cluster = sys.argv[1:]
    if cluster:
        address, process = cluster
        jax.config.update("jax_num_cpu_devices", 2)
        jax.distributed.initialize(
            address,
            2,
            int(process),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    else:
        jax.config.update("jax_num_cpu_devices", 4)
    for check in checks.split():
        globals()[check]()
    print(f"passed on {jax.device_count()} devices of {jax.process_count()} processes")
