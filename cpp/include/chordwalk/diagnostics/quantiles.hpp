#pragma once

// Quantiles of the distributions that intervals and tests need.
namespace chordwalk {

double normal_quantile(double probability);
double beta_quantile(double probability, double a, double b);
/// The t for which P(|T| < t) = level.
double student_critical(double level, double dof);
/// The f for which P(F > f) = tail.
double fisher_critical(double tail, double numerator_dof, double denominator_dof);

}  // namespace chordwalk
