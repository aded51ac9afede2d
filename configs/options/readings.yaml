# @package _global_
readings: null         # "name: tgrep pattern; …" adds p_NAME and holds_NAME; suite: a suite's own
