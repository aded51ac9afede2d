# Local files only. Training writes its metrics under logs/ in the model's folder.
name: csv
