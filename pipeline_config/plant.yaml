# Monitoring a plant: make train CONFIG=pipeline_config/plant.yaml DATA=normal-operation.csv
model: plant

input:
  missing_values: [-9999, Bad Input, I/O Timeout]

fit:
  false_alarm_rate: 0.005

validation:
  quarantine: output/quarantine.csv  # a few broken rows do not stop the rest

scoring:
  fail_on_drift: true

# To score an inbox under `make up`:
# schedules:
#   inbox: {every_seconds: 60}
# inbox:
#   folder: inbox/plant
