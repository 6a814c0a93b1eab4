# Format version 1 as 0.4.0 wrote it, on simulated farms. Never edit this folder: later releases must open it as it is.
studyspec: 1
name: released-0-4-0
question: Did roads raise the harvest of these simulated farms? (The true effect is 1.)
seed: 7

data:
  table: farms.csv
  unit: farm
  time: year
  location: {x: lon, y: lat}
  join:
    - {table: rain.csv, reshape: ["rain_{year}"], by: [farm, year]}
  derive: {road: "since(year, opened)"}

imagery:
  forest: {scenes: loss.tif, bands: [lossyear], patch: 3 px}

nodes:
  lost: {direct: {imagery: forest, value: "lossyear == year - 2000"}}
  predicted: {indirect: {predictions: mapped, labels: weighed, held_out: true}}

analyses:
  main: {formula: harvest ~ rain | farm + year}
  imputed: {formula: harvest ~ road, strategy: did, estimator: imputation}
  trends: {formula: harvest ~ road, strategy: did, did: {sensitivity: true}}
  counts: {formula: fires ~ road, strategy: did, family: poisson, estimand: att, role: exploratory}
  matched: {formula: lost ~ road + soil, strategy: did, matching: {by: distance, neighbours: 2}}
  corrected: {formula: predicted ~ road, strategy: did}
  cutoff: {formula: harvest ~ aided, strategy: rd, rd: {running: score, cutoff: 50}, where: "year == 2011"}
  arms: {formula: 'harvest ~ C(arm, ref="control") + soil', strategy: randomized, where: "year == 2011"}

paper:
  figures: []
  formats: [latex]
  labels: {harvest: Harvest, road: Road}
  tables:
    effects: {analyses: [imputed, trends], title: The effect of roads}
