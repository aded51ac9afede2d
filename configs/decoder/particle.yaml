# The particle filter: k particles, each extended once.
name: particle
_target_: decoding.particles.ParticleFilter
k: 10
scheme: multinomial    # how k are drawn: multinomial, systematic or optimal
