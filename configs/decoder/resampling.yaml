# The resampling particle filter: m samples inside a word, k analyses between words.
name: resampling
_target_: decoding.particles.ParticleFilter
k: 10
m: 100
scheme: multinomial
