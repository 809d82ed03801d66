//! Each kind of operation on uneven shards, against plain Rust, and what it sends and holds.

use accfuse::prelude::*;
use accfuse::{Edge, FftOptions, array_for};
use accfuse_crypto::{Bn254, Merkle, Point, Sha256, msm};
use sha2::Digest;

use crate::{check, numbers, on_all, on_all_with, sharded};

const LENS: [usize; 4] = [0, 1, 4, 1003];

#[test]
fn maps_keep_their_shards_and_send_nothing() {
    on_all(|cluster| {
        let (xs, rows) = (numbers(100), crate::uneven(&cluster, 100));
        let (x, before) = (sharded(&cluster, 100, &xs), cluster.bytes_sent());
        let f =
            cluster.backend().run1(|(x, y): (Acc<u32>, Acc<u32>)| (x + y).imap(|i, v| v ^ i.cast::<u32>()));
        let (own, shard) = cluster.shard(&f.unwrap().call((&x, &x)).unwrap()).unwrap();
        assert_eq!((own, cluster.bytes_sent()), (rows.clone(), before));
        assert_eq!(shard.to_vec().unwrap(), Vec::from_iter(rows.map(|i| xs[i].wrapping_mul(2) ^ i as u32)));
        // A whole array is cut elsewhere.
        check(&cluster, (&x, &xs), |(x, y): (Acc<u32>, Acc<u32>)| x - y, [0; 100]);
    });
}

#[test]
fn folds_scans_and_filters_keep_the_order() {
    fn then((a, b): (u32, u32), (c, d): (u32, u32)) -> (u32, u32) {
        (a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d))
    }
    on_all(|cluster| {
        for len in LENS {
            let xs = numbers(len);
            let (x, lines) = (sharded(&cluster, len, &xs), || xs.iter().map(|&v| (v | 1, v)));
            let traced = |x: Acc<u32>| x.map(|v| (v | 1, v)).assume_associative();
            check(
                &cluster,
                &x,
                |x| traced(x).fold((3u32, 5u32), |(a, b), (c, d)| (a * c, b * c + d)),
                [lines().fold((3, 5), then)],
            );
            let running = lines().scan((1, 0), |total, line| {
                *total = then(*total, line);
                Some(*total)
            });
            check(&cluster, &x, |x| traced(x).scanl1(|(a, b), (c, d)| (a * c, b * c + d)), running);
            check(
                &cluster,
                &x,
                |x: Acc<u32>| x.filter(|v| (v % 3).eq(0)).reverse(),
                xs.iter().copied().filter(|v| v % 3 == 0).rev(),
            );
        }
    });
}

#[test]
fn histograms_scatters_gathers_and_sorts() {
    on_all(|cluster| {
        for (len, bins) in [(0, 3), (1003, 7), (50, 400)] {
            let (xs, mut counts, mut last) = (numbers(len), vec![0; bins], vec![0; bins]);
            xs.iter().for_each(|&v| {
                (counts[v as usize % bins], last[v as usize % bins]) = (counts[v as usize % bins] + 1, v)
            });
            let (x, keys) = (sharded(&cluster, len, &xs), |x: &Acc<u32>| x.map(|v| v % bins as u32));
            check(&cluster, &x, |x| keys(&x).histogram(bins), counts.clone());
            check(&cluster, &x, |x| fill(bins, 0u32).scatter(&keys(&x), &x), last);
            let table = sharded(&cluster, bins, &counts);
            check(
                &cluster,
                (&x, &table),
                |(x, table): (_, Acc<u32>)| table.gather(&keys(&x)),
                xs.iter().map(|&v| counts[v as usize % bins]),
            );
            let mut sorted = xs.clone();
            sorted.sort_by_key(|v| v % 5);
            check(&cluster, &x, |x: Acc<u32>| x.sort_by_key(|v| v % 5), sorted);
        }
    });
}

#[test]
fn a_stencil_sends_only_its_halo() {
    let (height, width) = (60, 16);
    on_all(|cluster| {
        let xs = numbers(height * width);
        let x = sharded(&cluster, (height, width), &xs);
        let step = |xs: Vec<u32>, _| {
            let at = |i: usize, j: usize| xs[i % height * width + j % width];
            let cells = (0..height).flat_map(|i| (0..width).map(move |j| (i, j)));
            cells.map(|(i, j)| at(i + height - 1, j) ^ at(i + 2, j + 1).wrapping_mul(3)).collect()
        };
        let smooth = |x: Acc<u32, Dim2>, _| x.stencil(Edge::Wrap, |w| w.at((-1, 0)) ^ (w.at((2, 1)) * 3));
        let (steps, before) =
            (cluster.backend().run1(|x| array_for(0, 5, x, smooth)).unwrap(), cluster.bytes_sent());
        let result = steps.call(&x).unwrap();
        assert!(cluster.bytes_sent() - before <= 5 * 4 * 4 * width as u64, "{}", steps.plan());
        assert!(steps.plan().to_string().contains("fetch a halo for stencil at"));
        assert_eq!(result.to_vec().unwrap(), (0..5).fold(xs.clone(), step));
    });
}

#[test]
fn products_in_every_layout_and_folds_of_columns() {
    on_all(|cluster| {
        // The second is too large for one round.
        for (m, k, n) in [(7, 5, 3), (4, 700, 400), (3, 0, 2)] {
            let (left, right) = (numbers(m * k), numbers(k * n));
            let cell = |p: usize| {
                (0..k).fold(0u32, |sum, q| {
                    sum.wrapping_add(left[p / n * k + q].wrapping_mul(right[q * n + p % n]))
                })
            };
            let turned = Vec::from_iter((0..m * k).map(|p| left[p % m * k + p / m]));
            let [a, at, b] = [((m, k), &left), ((k, m), &turned), ((k, n), &right)]
                .map(|(shape, own)| sharded(&cluster, shape, own));
            type Two = (Acc<u32, Dim2>, Acc<u32, Dim2>);
            check(&cluster, (&a, &b), |(a, b): Two| a.matmul(&b), (0..m * n).map(cell));
            check(&cluster, (&at, &b), |(at, b): Two| at.transpose().matmul(&b), (0..m * n).map(cell));
            check(&cluster, &at, |at: Acc<u32, Dim2>| at.transpose(), left.clone());
            let greatest = (0..m).map(|i| left[i * k..][..k].iter().copied().fold(0, u32::max));
            check(
                &cluster,
                &at,
                |at: Acc<u32, Dim2>| at.transpose().fold(0u32, |a, b| a.lt(b).select::<u32>(b, a)),
                greatest,
            );
        }
    });
}

#[test]
fn a_product_with_a_transpose_sends_only_totals() {
    on_all(|cluster| {
        let xs = numbers(1000 * 4);
        let (x, before) = (sharded(&cluster, (1000, 4), &xs), cluster.bytes_sent());
        let cell = |p: usize| {
            xs.chunks(4).fold(0u32, |sum, row| sum.wrapping_add(row[p / 4].wrapping_mul(row[p % 4])))
        };
        check(&cluster, &x, |x: Acc<u32, Dim2>| x.transpose().matmul(&x), (0..16).map(cell));
        assert!(cluster.bytes_sent() - before < 400);
        let beyond = |x: Acc<u32, Dim2>| tabulate((5, 1000), |(i, k)| x.transpose().at((i, k))).sum();
        let [ours, expected] = [cluster.backend(), &Backend::interpreter()].map(|backend| {
            let whole = Array::from_shape_vec((1000, 4), xs.clone()).unwrap();
            backend.run1(beyond).unwrap().call(whole).unwrap_err().to_string()
        });
        assert_eq!(ours, expected);
    });
}

#[test]
fn a_loop_over_neighbours_reads_a_halo() {
    on_all(|cluster| {
        for len in [5, 6, 11, 1003] {
            let xs = numbers(len);
            let sums = |x: Acc<u32>| {
                tabulate(x.len() - 5, |i| {
                    accfuse::fold_range(0usize, 6, constant(0u32), |sum, j| sum * 3 + x.at(i + j))
                })
            };
            let sum =
                |window: &[u32]| window.iter().fold(0u32, |sum, &v| sum.wrapping_mul(3).wrapping_add(v));
            check(&cluster, sharded(&cluster, len, &xs), sums, xs.windows(6).map(sum));
        }
    });
}

#[test]
fn transforms_follow_their_definition() {
    on_all(|cluster| {
        for len in [1usize, 2, 128] {
            let xs = Vec::from_iter(numbers(len).into_iter().map(|v| Goldilocks::new(v.into())));
            let (x, root) = (sharded(&cluster, len, &xs), Goldilocks::root_of_unity(len as u64).unwrap());
            let value =
                |k: usize| xs.iter().rev().fold(Goldilocks::ZERO, |sum, &v| sum * root.pow(k as u64) + v);
            check(&cluster, &x, |x: Acc<Goldilocks>| x.fft(), (0..len).map(value));
            let (options, reversed) = (FftOptions::new().bit_reversed_values(), |k: usize| {
                (k.reverse_bits() >> 1) >> len.leading_zeros()
            });
            check(&cluster, &x, |x: Acc<Goldilocks>| x.fft_with(&options), (0..len).map(reversed).map(value));
            check(&cluster, &x, |x: Acc<Goldilocks>| x.fft_with(&options).ifft_with(&options), xs.clone());
        }
        let (height, width) = (12, 5);
        let zs = Vec::from_iter(
            numbers(height * width).into_iter().map(|v| Complex::new(f64::from(v % 17), f64::from(v % 5))),
        );
        let sum = |turns: &dyn Fn(usize) -> f64| {
            zs.iter()
                .enumerate()
                .map(|(j, z)| z * Complex::from_polar(1.0, -std::f64::consts::TAU * turns(j)))
                .sum::<Complex<f64>>()
        };
        let both =
            cluster.backend().run1(|z: Acc<Complex<f64>, Dim2>| (z.flatten().fft(), z.fft2())).unwrap();
        let (flat, plane) = both.call(sharded(&cluster, (height, width), &zs)).unwrap();
        for (k, (flat, plane)) in flat.to_vec().unwrap().into_iter().zip(plane.to_vec().unwrap()).enumerate()
        {
            assert!((flat - sum(&|j| (j * k) as f64 / 60.0)).norm() < 1e-9);
            assert!(
                (plane
                    - sum(
                        &|j| (j / width * (k / width)) as f64 / 12.0 + (j % width * (k % width)) as f64 / 5.0
                    ))
                .norm()
                    < 1e-9
            );
        }
        assert!(!both.plan().to_string().contains("gather the whole"));
    });
}

#[test]
fn a_merkle_tree_has_the_root_of_sha2() {
    on_all(|cluster| {
        let bytes = Vec::from_iter(numbers(21 * 4).into_iter().map(|v| v as u8));
        let merkle = Merkle::new(cluster.backend(), &Sha256).unwrap();
        let tree = merkle.commit(sharded(&cluster, (21, 4), &bytes)).unwrap();
        let mut layer = Vec::from_iter(bytes.chunks(4).map(|row| sha2::Sha256::digest(row).to_vec()));
        while layer.len() > 1 {
            layer.resize(layer.len().next_multiple_of(2), vec![0; 32]);
            layer = layer.chunks(2).map(|pair| sha2::Sha256::digest(pair.concat()).to_vec()).collect();
        }
        assert_eq!(tree.root().unwrap(), layer[0]);
        assert!(merkle.verify(&layer[0], (21, 4), 17, &bytes[68..72], &tree.open(17).unwrap()).unwrap());
    });
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "it compiles for long")]
fn a_multi_scalar_multiplication_sends_a_point() {
    on_all(|cluster| {
        let (g, factors) = (Point::<Bn254>::generator(), numbers(40));
        let scalars = Vec::from_iter(factors.iter().map(|&v| -Bn254Fr::new(v.into())));
        let points = Vec::from_iter(std::iter::successors(Some(g), |&point| Some(point + g)).take(40));
        let total =
            (1..).zip(&scalars).fold(Bn254Fr::ZERO, |sum, (k, &scalar)| sum + scalar * Bn254Fr::new(k));
        let (arguments, before) =
            ((sharded(&cluster, 40, &points), sharded(&cluster, 40, &scalars)), cluster.bytes_sent());
        check(&cluster, arguments, |(points, scalars)| msm(&points, &scalars), [g * total]);
        assert!(cluster.bytes_sent() - before <= 2 * 64 * cluster.processes() as u64);
    });
}

#[test]
fn parts_are_the_shards() {
    on_all(|cluster| {
        let x = sharded(&cluster, 30, &numbers(30));
        let lens = cluster.backend().run1(|x: Acc<u32>| x.map_shards(|part| part.len().reshape(1))).unwrap();
        let (place, own) = cluster.shard(&lens.call(&x).unwrap()).unwrap();
        assert_eq!(
            (place.start, own.to_vec().unwrap()),
            (cluster.process(), vec![crate::uneven(&cluster, 30).len()])
        );
    });
}

/// The budget of each process is less than the array that they hold together.
#[test]
fn only_what_has_no_rule_is_gathered_and_within_the_budget() {
    let len = 1 << 20;
    on_all_with(&|| Backend::builder().threads(1).memory_budget(7 << 19).cpu().unwrap(), |cluster| {
        let x = cluster.join(cluster.even_share(len).map(|k| k as u32).collect::<Array<u32>>()).unwrap();
        let in_order = cluster.backend().run1(|x: Acc<u32>| x.fold(0u32, |a, b| a * 3 + b)).unwrap();
        assert!(
            in_order.plan().to_string().contains("gather the whole array for fold at"),
            "{}",
            in_order.plan()
        );
        let smooth =
            cluster.backend().run1(|x: Acc<u32>| x.stencil(Edge::Mirror, |w| w.at(-1) + w.at(1))).unwrap();
        if cluster.processes() > 1 {
            assert_eq!(in_order.call(&x).unwrap_err().kind(), accfuse::ErrorKind::OutOfMemory);
            assert_eq!(smooth.call(&x).unwrap().row(len / 2).unwrap().value().unwrap(), len as u32);
        }
        assert_eq!(in_order.call(&[1, 2, 3]).unwrap().value().unwrap(), 18);
    });
}

#[test]
#[ignore = "it takes 5 GiB"]
fn a_message_may_pass_2_gib() {
    let len = (1 << 28) + (1 << 20);
    on_all(|cluster| {
        let own = if cluster.process() == 0 { 0..len as u64 } else { 0..0 };
        let x = cluster.join(own.collect::<Array<u64>>()).unwrap();
        let place = if cluster.process() + 1 == cluster.processes() { len } else { 0 };
        let there = cluster.join(Array::from(vec![false; place])).unwrap();
        let misplaced = |(there, x): (Acc<bool>, Acc<u64>)| {
            there.zip(&x).imap(|i, (_, x)| x.ne(i.cast::<u64>()).cast::<u32>()).sum()
        };
        check(&cluster, (&there, &x), misplaced, [0]);
        assert!(cluster.process() > 0 || cluster.processes() == 1 || cluster.bytes_sent() > 1 << 31);
    });
}

#[test]
fn a_loop_that_is_empty_on_one_process_has_no_window() {
    on_all(|cluster| {
        let (x, least) = (sharded(&cluster, 3, &[10u32, 20, 30]), sharded(&cluster, 3, &[0usize; 3]));
        let sums = cluster.backend().run1(|(x, least): (Acc<u32>, Acc<usize>)| {
            let add = |i: Exp<usize>, sum: Exp<u32>, k| cond(least.at(i).lt(k), || sum, || sum + x.at(k));
            tabulate(x.len(), |i| fold_range(0, i, constant(0u32), |sum, k| add(i, sum, k)))
        });
        assert_eq!(sums.unwrap().call((&x, &least)).unwrap().to_vec().unwrap(), [0, 10, 10]);
    });
}

#[test]
fn a_window_under_a_limit_that_varies_reaches_the_greatest() {
    on_all(|cluster| {
        let xs = numbers(90);
        let limited = |x: Acc<u32>| {
            tabulate(x.len(), |i| {
                let place = x.len().get() - 1 - i;
                x.at(place.lt(i % 7 * 15).select::<usize>(place, i))
            })
        };
        let expected = (0..90).map(|i| if 89 - i < i % 7 * 15 { xs[89 - i] } else { xs[i] });
        check(&cluster, sharded(&cluster, 90, &xs), limited, expected);
    });
}

#[test]
fn the_rounds_of_a_product_keep_their_order() {
    on_all(|cluster| {
        // The right operand is large enough to be fetched in rounds.
        let (rows, inner, columns) = (6, 600, 500);
        let (left, right) = (numbers(rows * inner), numbers(inner * columns));
        let operands =
            (&sharded(&cluster, (rows, inner), &left), &sharded(&cluster, (inner, columns), &right));
        let last_odd = |(a, b): (Acc<u32, Dim2>, Acc<u32, Dim2>)| {
            let terms = tabulate((a.extents().0, b.extents().1, a.extents().1), |(i, j, k)| {
                a.at((i, k)) + b.at((k, j))
            });
            terms.assume_associative().fold(0, |last, term| (term & 1).eq(1).select::<u32>(term, last))
        };
        let expected = (0..rows * columns).map(|place| {
            let term = |k: usize| {
                left[place / columns * inner + k].wrapping_add(right[k * columns + place % columns])
            };
            (0..inner).map(term).rfind(|term| term & 1 == 1).unwrap_or(0)
        });
        check(&cluster, operands, last_odd, expected);
    });
}
