# A farm study: one season of maize on 900 simulated farms.
# A programme adds 0.5 tonnes a hectare. It reached more of the farms whose season turned out hot and dry, so a plain
# comparison understates it. The rasters are simulated, in the layouts of CHIRPS, CHIRTS and MODIS.
#
#   studyspec check study.yaml        what is wrong with the design
#   studyspec run study.yaml          estimates, results/report.html and results/units.gpkg
#
# Afterwards, compare the total with the sum of `tonnes_gained` in truth.csv.

studyspec: 1
name: farm
question: How much maize did the programme add on these simulated farms? (The true effect is 0.5 tonnes a hectare.)

data:
  table: farms.gpkg                   # a polygon for each farm, with its dates of sowing and harvest
  unit: farm
  unit_area: hectares                 # adds a column with each polygon's area

sources:
  farms.gpkg: {restricted: false}     # the farms may be mapped. Remove this line for real people's fields

imagery:
  rainfall:
    scenes: "chirps/*.tif"
    sensor: chirps
    window: {start: sown, end: harvested}     # each farm's own season
    composite: sum                            # a dekad that the season cuts counts by its share of days
  temperature:
    scenes: "chirts/*/*/*.tif"
    bands: [Tmin, Tmax]
    window: {start: sown, end: harvested}
    composite: sum                            # of `value`, which is taken on each day
  crop:
    scenes: "modis/*.tif"
    sensor: modis-13Q1-061                    # brings the scale and the cloud mask
    window: {start: sown, end: harvested}
    composite: integral                       # or max, peak-day, start-of-season

nodes:
  maize: {units: t/ha}
  rain: {direct: {imagery: rainfall}, units: mm}
  heat: {direct: {imagery: temperature, value: "degree_days(Tmin, Tmax, 30)"}, units: degree days}
  greenness: {direct: {imagery: crop, value: ndvi}, units: NDVI days}

analyses:
  main:
    formula: maize ~ programme + rain + heat
    weights: hectares                 # so that the total is in tonnes
    total: true
  from_space:                         # a tonne a hectare shows as about 10 NDVI days
    formula: greenness ~ programme + rain + heat + season_days
    role: secondary

waive:                                # a finding that does not apply; the report prints your reason
  resolution-too-coarse: Weather varies little within a pixel of 5 km.
