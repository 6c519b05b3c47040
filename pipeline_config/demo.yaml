# The demo, unattended: after `make train`, `make up` scores what is dropped into inbox/.
model: demo
data: demo:training

schedules:
  train: {cron: "0 3 * * *", timezone: UTC}
  inbox: {every_seconds: 60}
