# Every word is perceived and remembered as it is.
name: none
