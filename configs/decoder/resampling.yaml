# The resampling particle filter: m samples inside a word, k analyses between words.
name: resampling
k: 10
m: 100
scheme: multinomial
