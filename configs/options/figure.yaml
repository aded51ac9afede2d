# @package _global_
plot: null             # a .png, .pdf or .svg file for the task's figure
title: null            # of that figure
