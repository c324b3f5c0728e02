\ Recipes for 100 kg of feed: kilograms of each ingredient. The nutrient figures are illustrative.
Minimize
 cost: 0.22 maize + 0.45 soy + 0.18 bran + 1.1 fishmeal + 0.05 limestone
Subject To
 batch: maize + soy + bran + fishmeal + limestone = 100
 protein: 0.09 maize + 0.46 soy + 0.15 bran + 0.62 fishmeal >= 18
 fibre: 0.022 maize + 0.06 soy + 0.11 bran + 0.01 fishmeal <= 5
 calcium: 0.003 soy + 0.001 bran + 0.045 fishmeal + 0.38 limestone >= 0.9
Bounds
 fishmeal <= 6
 limestone <= 4
End
