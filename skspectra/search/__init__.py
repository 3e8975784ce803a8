"""Optimisers that the estimators search with."""

from skspectra.search._particle_swarm import ParticleSwarmSampler

__all__ = ["ParticleSwarmSampler"]
